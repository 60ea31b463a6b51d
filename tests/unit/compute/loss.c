#include "compute/model/loss/loss.h"
#include "compute/model/loss/scores.h"

#include "proto/util/alloc.h"
#include "tests/unit/compute/fixtures.h"
#include "tests/unit/compute/operators.h"

#include <criterion/criterion.h>
#include <math.h>

TestSuite(loss, .timeout = 120);

enum { VOCABULARY = 41, HIDDEN = 13, TOKENS = 7, TRAINED = 5, CHUNK = 3 };

static float head[VOCABULARY][HIDDEN], x[TOKENS][HIDDEN];
static const uint32_t LABELS[TOKENS] = {0, VOCABULARY - 1, 7, 8, 20, 3, 39};

static void check_token(const struct score_room *room, size_t token)
{
    double logits[VOCABULARY] = {0}, others = 0;
    size_t likeliest = 0;
    for (size_t id = 0; id < VOCABULARY; id++) {
        for (size_t i = 0; i < HIDDEN; i++)
            logits[id] += (double)head[id][i] * x[token][i];
        likeliest = logits[id] > logits[likeliest] ? id : likeliest;
    }
    const uint32_t label = LABELS[token];
    for (size_t id = 0; id < VOCABULARY; id++)
        others += id == label ? 0 : exp(logits[id] - logits[label]);
    cr_assert_eq(room->predictions[token].likeliest, likeliest);
    cr_assert_float_eq(-score_of(&room->predictions[token]), log1p(others),
                       1e-5 * fmax(1, log1p(others)));
    if (token >= TRAINED)
        return;
    float wanted[HIDDEN], found[HIDDEN];
    for (size_t i = 0; i < HIDDEN; i++) {
        double sum = 0;
        for (size_t id = 0; id < VOCABULARY; id++)
            sum += exp(logits[id] - logits[label]) * ((double)head[id][i] - head[label][i]);
        wanted[i] = (float)(0.25 * sum / (1 + others));
    }
    scores_backward(room, token, -0.25F, found);
    cr_assert_leq(relative_l2(rows_of(found, 1, HIDDEN), rows_of(wanted, 1, HIDDEN)), 1e-4);
}

static void check_slices(size_t slice_rows)
{
    struct workspace workspace;
    cr_assert_eq(workspace_open(&workspace, 1 << 16), STATUS_OK);
    struct score_room room = scores_carve(&workspace, HIDDEN, TOKENS, CHUNK, slice_rows, TRAINED);
    for (size_t token = 0; token < TOKENS; token++)
        scores_add_token(&room, x[token], LABELS[token], token < TRAINED);
    for (size_t first = 0; first < VOCABULARY; first += slice_rows) {
        const struct matrix slice = {DTYPE_F32, head[first], NULL,
                                     size_min(slice_rows, VOCABULARY - first), HIDDEN};
        scores_add_slice(&room, &slice, first, &CPU_BACKEND, (struct precision){0});
    }
    for (size_t token = 0; token < TOKENS; token++)
        check_token(&room, token);
    workspace_close(&workspace);
}

static void check_everywhere(void)
{
    for (size_t variant = 0; variant_next(&variant, 2);) {
        check_slices(1);
        check_slices(8);
        check_slices(VOCABULARY);
    }
}

static void fill(double spread)
{
    uint64_t seed = 5;
    fill_uniform((float *)head, VOCABULARY * HIDDEN, 0, 1, &seed);
    fill_uniform((float *)x, TOKENS * HIDDEN, 0, spread, &seed);
}

Test(loss, matches_its_definition_in_slices_of_any_size)
{
    fill(2);
    check_everywhere();
}

Test(loss, logits_too_large_for_exp_do_not_overflow)
{
    fill(2);
    for (size_t id = 0; id < VOCABULARY; id++)
        head[id][0] = 10;
    for (size_t token = 0; token < TOKENS; token++)
        x[token][0] = token % 2 ? 10 : -10;
    check_everywhere();
}

Test(loss, the_gradient_keeps_its_digits_when_the_model_is_nearly_sure)
{
    fill(0);
    for (size_t token = 0; token < TOKENS; token++)
        for (size_t i = 0; i < HIDDEN; i++)
            x[token][i] = 10 * head[LABELS[token]][i];
    check_everywhere();
}

Test(loss, a_weight_that_is_not_a_number_reaches_the_loss)
{
    fill(2);
    head[30][2] = NAN;
    struct workspace workspace;
    cr_assert_eq(workspace_open(&workspace, 1 << 16), STATUS_OK);
    for (size_t variant = 0; variant_next(&variant, 1);) {
        workspace.used = 0;
        struct score_room room = scores_carve(&workspace, HIDDEN, 1, 1, VOCABULARY, 0);
        scores_add_token(&room, x[0], LABELS[0], false);
        scores_add_slice(&room, &(struct matrix){DTYPE_F32, head, NULL, VOCABULARY, HIDDEN}, 0,
                         &CPU_BACKEND, (struct precision){0});
        cr_assert(isnan(score_of(room.predictions)));
    }
    workspace_close(&workspace);
}
