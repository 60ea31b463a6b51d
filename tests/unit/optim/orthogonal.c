#include "optim/rules/polar.h"
#include "proto/util/fields.h"
#include "proto/util/random.h"
#include "tests/unit/optim/job_fixture.h"

#include <math.h>

TestSuite(orthogonal, .init = fixture_set_up, .fini = fixture_tear_down, .timeout = 60);

/* Two columns of [length, rank] matrices. */
static double column_dot(const double *a, size_t i, const double *b, size_t j, size_t length,
                         size_t rank)
{
    double sum = 0;
    for (size_t row = 0; row < length; row++)
        sum += a[row * rank + i] * b[row * rank + j];
    return sum;
}

/* M = Q S, with S symmetric and positive, is what defines the polar factor Q. */
Test(orthogonal, gives_the_polar_factor_of_seeded_matrices)
{
    for (uint64_t seed = 1, state = 0; seed <= 40; seed++) {
        const size_t rank = 1 + random_next(&state) % 24,
                     length = 4 * rank + random_next(&state) % 50;
        const double unit = pow(10, (double)(seed % 9) * 5 - 20);
        AUTO_FREE double *m = allocate(2 * length * rank, sizeof *m);
        double *q = m + length * rank;
        for (size_t i = 0; i < length * rank; i++)
            q[i] = m[i] = unit * (random_unit(&state) - 0.4) / (double)(1 + i % rank % 4);
        orthogonalise(q, length, rank);
        for (size_t i = 0; i < rank; i++) {
            cr_assert_gt(column_dot(q, i, m, i, length, rank), 0);
            for (size_t j = 0; j < rank; j++) {
                cr_assert_float_eq(column_dot(q, i, q, j, length, rank), i == j, 1e-3);
                cr_assert_float_eq(column_dot(q, i, m, j, length, rank) / unit,
                                   column_dot(q, j, m, i, length, rank) / unit, 1e-9);
            }
        }
    }
}

Test(orthogonal, makes_up_no_direction)
{
    double zeros[6] = {0}, alike[] = {3, 3, 0, 0, 4, 4}, wide[] = {1, 2, 2};
    orthogonalise(zeros, 3, 2);
    orthogonalise(alike, 3, 2);
    orthogonalise(wide, 1, 3);
    for (size_t i = 0; i < 6; i++) {
        cr_assert_eq(zeros[i], 0);
        cr_assert_float_eq(alike[i], ((double[]){0.6, 0, 0.8})[i / 2] / sqrt(2), 1e-5);
    }
    cr_assert_float_eq(wide[1], 2.0 / 3, 1e-5);
}

static void start(const char *run, const char *flags)
{
    fixture.rule = &ORTHOGONAL;
    fixture_start(run, flags);
}

static double root_mean_square_between(const float *a, const float *b, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += pow((double)a[i] - b[i], 2);
    return sqrt(sum / (double)count);
}

Test(orthogonal, steps_downhill_by_the_stated_sizes_across_blocks)
{
    fixture.shape.dense_width = BLOCK_FLOATS / 2 + 3;
    start("run", "--lr 0.01 --rank 4 --targets mlp.down_proj");
    const size_t inputs = fixture.shape.dense_width, in_a = 4 * inputs,
                 in_b = 4 * fixture.shape.hidden;
    AUTO_FREE float *before = fixture_values(0);
    fixture_train_to(1);
    AUTO_FREE float *after = fixture_values(0);
    const double a_size = fixture.optimizer.states->current.pace.a_length / 2 / (double)inputs;
    cr_assert_float_eq(root_mean_square_between(before, after, in_a) / a_size, 1, 1e-3);
    cr_assert_float_eq(root_mean_square_between(before + in_a, after + in_a, in_b), 0.01, 1e-4);
    for (size_t row = 0; row < 4; row++) {
        double slope = 0;
        for (size_t i = row * inputs; i < (row + 1) * inputs; i++)
            slope += (after[i] - before[i]) * fixture_gradient(1, i);
        cr_assert_lt(slope, 0);
    }
}

/* Step 3 of an adapter of one module, under a gradient that is a multiple of its values. Gives what
   B was multiplied by, having checked that the rest of its change is the step. */
static double scale_under(const char *run, const char *flags, float multiple)
{
    AUTO_FREE char *all = text_printf("--targets mlp.down_proj --rank 4 %s", flags);
    start(run, all);
    fixture_train_to(2);
    const size_t in_a = 4 * fixture.shape.dense_width, in_b = 4 * fixture.shape.hidden;
    AUTO_FREE float *before = fixture_values(0), *gradient = fixture_values(0);
    for (size_t i = 0; i < in_a + in_b; i++)
        gradient[i] *= multiple;
    const struct pace *pace = &fixture.optimizer.states->current.pace;
    const double size = pace->b_size;
    SUCCEEDS(optimizer_store_gradient(&fixture.optimizer, 0, 0, 0, gradient));
    cr_assert(fixture_measure());
    SUCCEEDS(optimizer_apply(&fixture.optimizer));
    const double scale = pace->b_size / size;
    AUTO_FREE float *after = fixture_values(0);
    for (size_t i = in_a; i < in_a + in_b; i++)
        before[i] *= (float)scale;
    cr_assert_float_eq(root_mean_square_between(before + in_a, after + in_a, in_b) / pace->lr, 1,
                       1e-4);
    return scale;
}

Test(orthogonal, an_adapter_that_does_too_much_shrinks_with_its_rate)
{
    cr_assert_float_eq(scale_under("too-much", "", 1), exp(-0.34), 1e-9);
    cr_assert_eq(scale_under("no-gradient", "", 0), 1);
    cr_assert_eq(scale_under("given-rate", "--lr 0.01", 1), 1);
    cr_assert_eq(scale_under("begun-elsewhere", "--adapter too-much/adapter", 1), 1);
}

static double correction(size_t step, size_t steps, double excess, bool has_seen_rows)
{
    return pace_advance(&(struct pace){.b_size = 1}, &(struct hyperparameters){.steps = steps},
                        step, (struct gradient_facts){1, 1, excess, has_seen_rows})
        .b_scale;
}

Test(orthogonal, only_new_rows_make_an_adapter_grow_and_only_so_fast)
{
    cr_assert_float_eq(correction(3, 7, -0.05, false), exp(0.08), 1e-12);
    cr_assert_float_eq(correction(3, 7, -1, false), 1.1, 1e-12);
    cr_assert_float_eq(correction(3, 28, -1, false), sqrt(1.1), 1e-12);
    cr_assert_eq(correction(3, 7, -1, true), 1);
    cr_assert_lt(correction(3, 7, 1, true), 1);
}

Test(orthogonal, neither_a_searched_update_nor_an_ended_variant_is_corrected)
{
    cr_assert_eq(correction(2, 7, 1, false), 1);
    cr_assert_eq(correction(8, 7, 1, false), 1);
}

/* A loss of 2 that falls by `gain` at the length `best`, along a parabola. */
static struct ruling search(double best, double gain, double error)
{
    struct trial_loss results[SEARCH_TRIALS];
    for (size_t trial = 0; trial < SEARCH_TRIALS; trial++) {
        const double x = trial_length(trial) / best;
        results[trial] = (struct trial_loss){2 + gain * x * (x - 2), error * x};
    }
    return pace_judge(&(struct pace){.awaits = TRIAL_KIND_SEARCH}, results);
}

Test(orthogonal, a_search_finds_the_bottom)
{
    for (int i = 0; i < 20; i++) {
        const double best = 0.02 * pow(1.3, i);
        const struct ruling ruling = search(best, 0.1, 0.01);
        cr_assert_eq(ruling.kind, RULING_MEASURED);
        cr_assert_float_eq(ruling.length / best, 1, 1e-9, "%g for %g", ruling.length, best);
        cr_assert_float_eq(ruling.loss, 1.9, 1e-9);
    }
}

Test(orthogonal, a_search_never_goes_past_what_it_tried)
{
    cr_assert_float_eq(search(100, 1, 0).length, 6.25, 1e-9);
}

Test(orthogonal, a_search_whose_trials_are_all_too_long_is_repeated_below_them)
{
    const struct ruling ruling = search(1e-3, 0.1, 0.01);
    cr_assert_eq(ruling.kind, RULING_JUMPED);
    cr_assert_float_eq(ruling.length * 6.25, pow(2.5, -5), 1e-12);
}

Test(orthogonal, a_gain_within_the_noise_does_not_shrink_the_steps)
{
    const struct ruling ruling = search(0.03, 1e-6, 1e-4);
    cr_assert_eq(ruling.kind, RULING_MEASURED);
    cr_assert_geq(ruling.length, 1);
}

static enum ruling_kind check(double before, double after, double error)
{
    const struct trial_loss results[] = {
        [TRIAL_WHOLE] = {after, error}, [TRIAL_UNDONE] = {before, 0}};
    return pace_judge(&(struct pace){.awaits = TRIAL_KIND_CHECK}, results).kind;
}

Test(orthogonal, a_check_tells_a_jump_from_noise)
{
    cr_assert_eq(check(2, 1.9, 0.02), RULING_STANDS);
    cr_assert_eq(check(2, 2.1, 0.02), RULING_STANDS);
    cr_assert_eq(check(0.01, 0.05, 0.02), RULING_STANDS);
    cr_assert_eq(check(2, 2.2, 0.02), RULING_JUMPED);
    cr_assert_eq(check(2, NAN, NAN), RULING_JUMPED);
    cr_assert_eq(check(2, INFINITY, NAN), RULING_JUMPED);
}

static void jump(size_t adapter)
{
    struct trial_loss results[2 * SEARCH_TRIALS] = {0};
    results[adapter * SEARCH_TRIALS + TRIAL_WHOLE].loss = NAN;
    SUCCEEDS(optimizer_judge(&fixture.optimizer, results));
    cr_assert(fixture.optimizer.must_revise);
    SUCCEEDS(optimizer_revise(&fixture.optimizer));
}

Test(orthogonal, a_revision_shortens_one_variants_step_and_outlives_a_restart)
{
    start("run", "--lr 0.01 --variant a --variant b:rank=2");
    fixture_train_to(1);
    AUTO_FREE float *origin = fixture_values(1);
    fixture_train_to(2);
    AUTO_FREE float *other = fixture_values(0), *whole = fixture_values(1);
    const double lr = fixture.optimizer.states[1].current.pace.lr, length = pow(2.5, -3);
    jump(1);
    SUCCEEDS(fixture_restart());
    cr_assert_str_empty(fixture.warnings);
    cr_assert_eq(optimizer_trials(&fixture.optimizer, 0), 0);
    cr_assert_eq(optimizer_trials(&fixture.optimizer, 1), SEARCH_TRIALS);
    cr_assert_float_eq(fixture.optimizer.states[1].current.pace.lr / lr, length, 1e-12);
    AUTO_FREE float *kept = fixture_values(0), *shortened = fixture_values(1);
    cr_assert_eq(memcmp(kept, other, field_size(fixture_record(0), "parameters") * sizeof *kept),
                 0);
    for (size_t i = 0; i < field_size(fixture_record(1), "parameters"); i++)
        cr_assert_float_eq(shortened[i], origin[i] + length * (whole[i] - origin[i]), 1e-7);
    cr_assert(files_equal("run/variants/b/adapter/" ADAPTER_MODEL_NAME,
                          "run/checkpoints/step-000002/b/" ADAPTER_MODEL_NAME));
}

Test(orthogonal, a_step_that_no_length_mends_stops_the_run)
{
    start("run", "--lr 0.01");
    fixture_train_to(1);
    struct trial_loss results[SEARCH_TRIALS];
    for (size_t trial = 0; trial < SEARCH_TRIALS; trial++)
        results[trial] = (struct trial_loss){trial == TRIAL_UNDONE ? 2 : NAN, 0};
    size_t revisions = 0;
    for (; optimizer_judge(&fixture.optimizer, results) == STATUS_OK; revisions++)
        SUCCEEDS(optimizer_revise(&fixture.optimizer));
    cr_assert_eq(revisions, 8);
    cr_assert(strstr(error_message(), "no length of step 1's update"));
}

Test(orthogonal, a_damaged_pace_is_noticed)
{
    start("run", "");
    fixture_train_to(2);
    flip_byte("run/checkpoints/step-000002/optimizer.state", 47);
    SUCCEEDS(fixture_restart());
    cr_assert(strstr(fixture.warnings, "damaged header"));
    cr_assert_eq(fixture.optimizer.steps_done, 1);
}
