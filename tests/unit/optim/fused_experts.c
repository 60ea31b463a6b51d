/* Fused experts at a size where they are written and read in several pieces. */
#include "optim/export/expand.h"
#include "proto/util/folders.h"
#include "tests/unit/optim/job_fixture.h"

TestSuite(fused_experts, .init = fixture_set_up, .fini = fixture_tear_down, .timeout = 120);

enum { RANK = 15 }; /* so that blocks end within a row of B */

/* B A x for one fixed x. The caller frees. */
static double *effect_of(struct adapter_file *file, struct adapter_key key)
{
    AUTO_FREE float *a = NULL, *b = NULL;
    key.factor = FACTOR_A;
    SUCCEEDS(adapter_file_read_matrix(file, &key, &a));
    key.factor = FACTOR_B;
    SUCCEEDS(adapter_file_read_matrix(file, &key, &b));
    const struct extent extent = role_extent(&fixture.shape, key.layer, key.role);
    const size_t rank = file->adapter.spec.rank;
    double *effect = allocate(extent.rows, sizeof *effect);
    for (size_t k = 0; k < rank; k++) {
        double inner = 0;
        for (size_t i = 0; i < extent.columns; i++)
            inner += a[k * extent.columns + i] * (double)(i % 7 + 1);
        for (size_t row = 0; row < extent.rows; row++)
            effect[row] += b[row * rank + k] * inner;
    }
    return effect;
}

static void save_random(const char *folder, const struct adapter *adapter)
{
    AUTO_CHECKPOINT struct adapter_checkpoint checkpoint = {0};
    SUCCEEDS(checkpoint_create(&checkpoint, folder, adapter, &ADAMW, 0, NULL));
    AUTO_FREE float *values = allocate(BLOCK_FLOATS, sizeof *values);
    for (struct adapter_block block = block_first(adapter, 0, 0); block.count;
         block_next(adapter, &block)) {
        block_randomise(adapter, &block, 1, values);
        SUCCEEDS(checkpoint_write(&checkpoint, &block, values, NULL));
    }
    SUCCEEDS(checkpoint_finish(&checkpoint, folder));
}

Test(fused_experts, an_export_comes_back_with_every_matrix_having_its_effect)
{
    fixture.shape.family = &KIMI_LINEAR;
    fixture.shape.layers = 2;
    fixture.shape.dense_width = 20000;
    fixture.shape.experts = 100;
    fixture.shape.expert_width = 2900;
    struct adapter adapter = {
        &fixture.shape, {RANK, 7, 2, {MLP_ROLES, MLP_ROLES | EXPERT_ROLES}}, .alpha = 2 * RANK};
    for (size_t layer = 0; layer < fixture.shape.layers; layer++)
        adapter.spec.targets[layer] &= linear_roles(&fixture.shape, layer);
    adapter_count_blocks(&adapter);
    save_random("own", &adapter);

    AUTO_ADAPTER struct adapter_file own = {0}, back = {0};
    SUCCEEDS(adapter_file_open(&own, "own", &fixture.shape));
    SUCCEEDS(folder_create("out"));
    SUCCEEDS(expansion_write(
        &(struct expansion){&own, {FORMAT_PEFT, .dtype = DTYPE_F32}, "/model", NULL}, "out"));
    SUCCEEDS(adapter_file_open(&back, "out", &fixture.shape));
    cr_assert(back.adapter.spec.rank == (size_t)2 * RANK && back.adapter.spec.scale == 2);
    for (struct adapter_key key = key_first(&adapter); key_exists(&adapter, &key);
         key_next(&adapter, &key)) {
        const size_t copies = role_is_expert(key.role) ? fixture.shape.experts : 1;
        const size_t rows = role_extent(&fixture.shape, key.layer, key.role).rows;
        for (struct adapter_key one = key; key.factor == FACTOR_A && one.expert < copies;
             one.expert += 3) {
            AUTO_FREE double *wanted = effect_of(&own, one), *found = effect_of(&back, one);
            cr_assert(wanted[rows - 1] != 0 && memcmp(found, wanted, rows * sizeof *found) == 0,
                      "role %d, expert %zu", key.role, one.expert);
        }
    }
}
