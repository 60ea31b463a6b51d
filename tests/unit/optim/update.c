#include "tests/unit/optim/bench.h"

#include <math.h>

TestSuite(update, .init = bench_set_up, .fini = bench_tear_down, .timeout = 60);

struct exact {
    double value, mean, square;
};

static double exact_norm(size_t step, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += pow(bench_gradient(step, i), 2);
    return sqrt(sum);
}

/* The textbook's AdamW in double, with the rates of six steps at a peak of 0.01 and warm-up 2. */
static void check_steps(const char *flags, size_t steps, double clip, double decay)
{
    static const double RATES[] = {0.005,
                                   0.01,
                                   0.009045084971874737,
                                   0.006545084971874737,
                                   0.0034549150281252632,
                                   0.0009549150281252633};
    bench_start("run", flags);
    const size_t count = field_size(bench_record(0), "parameters");
    AUTO_FREE float *first = bench_values(0);
    AUTO_FREE struct exact *exact = allocate(count, sizeof *exact);
    for (size_t i = 0; i < count; i++)
        exact[i].value = first[i];
    for (size_t step = 1; step <= steps; step++) {
        const double lr = RATES[step - 1], norm = exact_norm(step, count);
        bench_train_to(step);
        cr_assert_float_eq(bench.trainer.trainees[0].gradient_norm / norm, 1, 1e-12);
        AUTO_FREE float *values = bench_values(0);
        double worst = 0;
        for (size_t i = 0; i < count; i++) {
            struct exact *e = &exact[i];
            const double g = bench_gradient(step, i) * fmin(1, clip / (norm + 1e-6));
            e->mean = 0.9 * e->mean + 0.1 * g;
            e->square = 0.999 * e->square + 0.001 * g * g;
            e->value = e->value * (1 - lr * decay) -
                       lr * e->mean / (1 - pow(0.9, (double)step)) /
                           (sqrt(e->square / (1 - pow(0.999, (double)step))) + 1e-8);
            worst = fmax(worst, fabs(values[i] - e->value));
        }
        cr_assert_lt(worst, 1e-7, "step %zu is off by %g", step, worst);
    }
}

Test(update, is_adamw_with_clipping_and_decay)
{
    check_steps("--lr 0.01 --clip 0.01 --weight-decay 0.1 --expert-groups 2", 6, 0.01, 0.1);
}

Test(update, clip_zero_never_clips)
{
    check_steps("--lr 0.01 --clip 0", 6, INFINITY, 0);
}

Test(update, spans_blocks)
{
    bench.shape.dense_width = BLOCK_FLOATS / 2 + 3;
    check_steps("--lr 0.01 --rank 2 --targets mlp.down_proj,w1", 2, 1, 0);
}

Test(update, begins_with_uniform_a_and_zero_b)
{
    bench_start("run", "--targets mlp.down_proj --rank 100");
    AUTO_FREE float *values = bench_values(0);
    const size_t inputs = bench.shape.dense_width, in_a = 100 * inputs;
    double squares = 0, sum = 0;
    for (size_t i = 0; i < in_a; i++) {
        const double unit = values[i] * sqrt((double)inputs);
        cr_assert_leq(fabs(unit), 1);
        sum += unit;
        squares += unit * unit;
    }
    cr_assert_float_eq(sum / (double)in_a, 0, 0.05);
    cr_assert_float_eq(squares / (double)in_a, 1.0 / 3, 0.03);
    for (size_t i = 0; i < 100 * bench.shape.hidden; i++)
        cr_assert_eq(values[in_a + i], 0);

    bench_start("other", "--targets mlp.down_proj --rank 100 --seed 1");
    AUTO_FREE float *others = bench_values(0);
    cr_assert_neq(values[0], others[0]);
}

Test(update, a_gradient_that_is_not_finite_is_named)
{
    bench_start("run", "--targets w1,w2");
    AUTO_FREE float *values = allocate(BLOCK_FLOATS, sizeof *values);
    values[adapter_offset(bench.job.adapters, &bench.shape, 2, ROLE_EXPERT_DOWN)] = NAN;
    FAILS_SAYING(trainer_store_gradient(&bench.trainer, 0, 2, 1, values), STATUS_FAILED,
                 "layers.2.block_sparse_moe.experts.w2.lora_A.weight is not finite");
}

Test(update, an_overflow_is_never_saved)
{
    bench_start("run", "--targets mlp.up_proj --clip 0");
    AUTO_FREE float *values = allocate(BLOCK_FLOATS, sizeof *values);
    values[0] = 1e30F;
    SUCCEEDS(trainer_store_gradient(&bench.trainer, 0, 0, 0, values));
    cr_assert(bench_measure());
    FAILS_SAYING(trainer_apply(&bench.trainer), STATUS_FAILED, "overflows");
    cr_assert_not(file_exists("run/checkpoints/step-000001"));
}

Test(update, each_variant_equals_its_own_run)
{
    bench_start("both", "--lr 0.1 --variant a:rank=2,targets=w1,o_proj,expert-groups=4 "
                        "--variant b:lr=0.02,seed=5");
    bench_train_to(2);
    SUCCEEDS(bench_restart());
    bench_train_to(3);
    bench_start("a", "--lr 0.1 --rank 2 --targets w1,o_proj --expert-groups 4");
    bench_train_to(3);
    bench_start("b", "--lr 0.02 --seed 5");
    bench_train_to(3);
    cr_assert(files_equal("both/variants/a/adapter/" ADAPTER_MODEL_NAME,
                          "a/adapter/" ADAPTER_MODEL_NAME));
    cr_assert(files_equal("both/variants/b/adapter/" ADAPTER_MODEL_NAME,
                          "b/adapter/" ADAPTER_MODEL_NAME));
}

Test(update, a_variant_may_have_its_own_warmup)
{
    bench_start("run", "--lr 1 --variant a --variant b:warmup=4");
    cr_assert_eq(learning_rate(&bench.trainer.trainees[0].hyper, 1), 0.5);
    cr_assert_eq(learning_rate(&bench.trainer.trainees[1].hyper, 1), 0.25);
}
