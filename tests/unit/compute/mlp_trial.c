#include "tests/unit/compute/mlp_trial.h"

#include "compute/model/ffn/mlp.h"
#include "proto/util/alloc.h"
#include "proto/util/random.h"

enum { ADAPTERS = 2, LARGEST_RANK = 3, LONGEST_RUN = 9 };

static void deal_adapters(adapter_id *row_adapters, size_t tokens, uint64_t *seed)
{
    for (size_t row = 0; row < tokens; row++)
        row_adapters[row] =
            (adapter_id)(row && random_next(seed) % LONGEST_RUN
                             ? row_adapters[row - 1]
                             : (int)(random_next(seed) % (ADAPTERS + 1)) + NO_ADAPTER);
}

/* `next` has room for two sets of rows and the agreements. */
static void run_block(const struct trial *trial, struct block_context block, float *next)
{
    const size_t tokens = trial->tokens;
    AUTO_FREE float *narrow = allocate(tokens * LARGEST_RANK, sizeof *narrow);
    block.narrow = rows_of(narrow, tokens, LARGEST_RANK);
    struct workspace workspace = {0};
    mlp_carve(&workspace, block.shape, tokens, trial->rows, true);
    AUTO_FREE float *memory = allocate(workspace.used, sizeof *memory);
    workspace = (struct workspace){memory, workspace.used, 0};
    const struct mlp_room room = mlp_carve(&workspace, block.shape, tokens, trial->rows, true);

    const struct rows x = trial_rows(&next, tokens, trial->columns),
                      gradient = trial_rows(&next, tokens, trial->columns);
    mlp_backward(&block, &room, ROLE_EXPERT_GATE, gradient, gradient, x, next);
    mlp_forward(&block, &room, ROLE_EXPERT_GATE, x, x, trial->options & PRODUCT_ADD);
}

struct trial_result mlp_trial_run(const struct backend *backend, const struct trial *trial)
{
    uint64_t state = trial->seed, *seed = &state;
    const bool capped = trial->seed % 2;
    const struct shape shape = {.layers = 1,
                                .experts = 1,
                                .hidden = trial->columns,
                                .expert_width = trial->rows,
                                .gate_cap = capped ? 4 : 0,
                                .up_cap = capped ? 2 : 0};
    const struct adapter_spec specs[ADAPTERS] = {
        {LARGEST_RANK, 1, 0.25, {UINT64_C(7) << ROLE_EXPERT_GATE}},
        {1, 1, 0.5, {UINT64_C(1) << ROLE_EXPERT_UP}}};
    const size_t slice = adapter_part_floats(&specs[0], &shape, 0, SLICE_EXPERTS);
    const struct trial_result result = trial_random(
        ADAPTERS * slice + trial->tokens * (2 * (trial->columns + TRIAL_GAP) + 1), 1, seed);
    AUTO_FREE float *values = trial_random(ADAPTERS * slice, 0.2, seed).values;
    struct adapter_view views[ADAPTERS];
    for (size_t i = 0; i < ADAPTERS; i++)
        views[i] = (struct adapter_view){&specs[i], .values[SLICE_EXPERTS] = values + i * slice,
                                         .gradients[SLICE_EXPERTS] = result.values + i * slice};
    AUTO_FREE adapter_id *row_adapters = allocate(trial->tokens, sizeof *row_adapters);
    deal_adapters(row_adapters, trial->tokens, seed);

    struct weights weights = {0};
    for (enum role role = ROLE_EXPERT_GATE; role <= ROLE_EXPERT_DOWN; role++) {
        const struct extent extent = role_extent(&shape, 0, role);
        weights.matrices[role] = trial_weight(trial->dtype, extent.rows, extent.columns, seed);
    }
    run_block(trial,
              (struct block_context){&shape, .backend = backend, .weights = &weights,
                                     .rounding = trial->options & PRODUCT_BF16, .adapters = views,
                                     .row_adapters = row_adapters},
              result.values + ADAPTERS * slice);
    for (enum role role = ROLE_EXPERT_GATE; role <= ROLE_EXPERT_DOWN; role++)
        trial_drop_weight(backend, &weights.matrices[role]);
    return result;
}
