/* The device's arithmetic against the portable kernels, on whatever OpenCL device is here. */
#include "compute/backend/opencl/device.h"
#include "compute/backend/opencl/opencl.h"
#include "compute/backend/opencl/programs.h"
#include "compute/backend/trial.h"
#include "proto/util/alloc.h"
#include "proto/util/random.h"
#include "tests/unit/compute/mlp_trial.h"

#include <criterion/criterion.h>
#include <math.h>

TestSuite(device, .timeout = 300);

enum { ROOMY = 100000000, TIGHT = 100000, PRODUCTS = 96, TRIALS = 114 };

static struct driver real;

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
/* PoCL's compiler leaks. The tests of the schedule have a mock driver, and are checked. */
int __lsan_is_turned_off(void)
{
    return real.open != NULL;
}
#endif

/* Only the lack of a device skips: one that fails its self-test fails the test. */
static struct driver real_driver(void)
{
    const struct driver *driver = NULL;
    struct device_facts facts;
    if (opencl_load_driver(&driver) != STATUS_OK || driver->open(NULL, &facts) != STATUS_OK)
        cr_skip_test("%s", error_message());
    driver->close();
    kernels_start(ISA_PORTABLE, 1);
    return real = *driver;
}

static int start(const struct driver *driver, size_t memory)
{
    return opencl_open_with(driver, &(struct job){.settings.gpu_memory = memory});
}

static size_t random_size(uint64_t *seed, size_t most, size_t grain)
{
    return round_up(1 + random_next(seed) % (random_next(seed) % 4 ? most : 9), grain);
}

static struct trial random_trial(uint64_t number)
{
    static const enum dtype types[] = {DTYPE_MXFP4, DTYPE_BF16,    DTYPE_F16,
                                       DTYPE_F32,   DTYPE_F8_E4M3, DTYPE_INT4};
    uint64_t seed = number;
    struct trial trial = {random_next(&seed), types[number % COUNT_OF(types)],
                          .options = number / COUNT_OF(types) % 8, .is_chain = number >= PRODUCTS};
    if (trial.is_chain) /* which has no use for the first option */
        trial.options <<= 1;
    const size_t quad = number / (PRODUCTS / 2) == 1 ? 4 : 1; /* for the kernels of one type */
    const size_t grain = dtype_is_plain(trial.dtype) ? quad : MXFP4_GROUP;
    trial.tokens = random_size(&seed, number % 9 ? 140 : 700, 1);
    trial.rows = random_size(&seed, 160, trial.is_chain ? grain : quad);
    trial.columns = random_size(&seed, 160, grain);
    return trial;
}

/* The model's MLP stands in for the self-test's chain, which every start runs anyway. */
static struct trial_result run(const struct backend *backend, const struct trial *trial)
{
    return (trial->is_chain ? mlp_trial_run : trial_run)(backend, trial);
}

static int open_small(const char *choice, struct device_facts *facts)
{
    TRY(real.open(choice, facts));
    facts->group_items = size_min(facts->group_items, 128);
    facts->largest_buffer = 4000;
    return STATUS_OK;
}

static void expect_close(const struct trial *trial, struct trial_result actual,
                         struct trial_result expected)
{
    /* In an MLP, a last bit can tip the next product's rounding to bf16. */
    const double tolerance = trial->is_chain && trial->options & PRODUCT_BF16 ? 2e-2 : 2e-5;
    const double error = trial_error(actual, expected);
    cr_assert(error <= tolerance, "%g with %s, options %u, %zu tokens by [%zu, %zu]", error,
              dtype_name(trial->dtype), trial->options, trial->tokens, trial->rows, trial->columns);
}

static void expect_same_bits(const struct trial *trial, struct trial_result expected)
{
    const struct trial_result actual = run(&OPENCL_BACKEND, trial);
    cr_assert_eq(OPENCL_BACKEND.status(), STATUS_OK, "%s", error_message());
    cr_assert_arr_eq(actual.values, expected.values, actual.count * sizeof(float),
                     "%s, options %u, %zu tokens by [%zu, %zu]", dtype_name(trial->dtype),
                     trial->options, trial->tokens, trial->rows, trial->columns);
    free(actual.values);
}

Test(device, matches_the_portable_kernels_with_the_same_bits_in_any_tiling)
{
    struct driver driver = real_driver();
    struct trial trials[TRIALS];
    struct trial_result results[TRIALS];
    for (size_t i = 0; i < TRIALS; i++) {
        trials[i] = random_trial(i);
        results[i] = run(&CPU_BACKEND, &trials[i]);
    }

    cr_assert_eq(start(&driver, ROOMY), STATUS_OK, "%s", error_message());
    for (size_t i = 0; i < TRIALS; i++) {
        const struct trial_result actual = run(&OPENCL_BACKEND, &trials[i]);
        cr_assert_eq(OPENCL_BACKEND.status(), STATUS_OK, "%s", error_message());
        expect_close(&trials[i], actual, results[i]);
        free(results[i].values);
        results[i] = actual;
        for (size_t tiling = 0; tiling < TILING_COUNT; tiling++) {
            programs_impose_tiling(tiling);
            expect_same_bits(&trials[i], actual);
        }
        programs_impose_tiling(BEST_TILING);
    }
    cr_assert_gt(device_counts().peak_bytes, 10 * TIGHT);
    OPENCL_BACKEND.close();

    driver.open = open_small;
    cr_assert_eq(start(&driver, TIGHT), STATUS_OK, "%s", error_message());
    for (size_t i = 0; i < TRIALS; i++) {
        expect_same_bits(&trials[i], results[i]);
        free(results[i].values);
    }
    cr_assert_leq(device_counts().peak_bytes, TIGHT);
    OPENCL_BACKEND.close();
}

Test(device, decodes_every_code_at_every_scale_and_forgets_a_weight)
{
    enum { SCALES = 256, LEAST_NORMAL = 2, LARGEST_FINITE = 252 };
    const struct driver driver = real_driver();
    cr_assert_eq(start(&driver, ROOMY), STATUS_OK, "%s", error_message());
    static float identity[MXFP4_GROUP][MXFP4_GROUP], y[MXFP4_GROUP][SCALES];
    uint8_t codes[SCALES][MXFP4_GROUP / 2], scales[SCALES];
    const struct matrix weight = {DTYPE_MXFP4, codes, scales, SCALES, MXFP4_GROUP};
    for (size_t i = 0; i < MXFP4_GROUP; i++)
        identity[i][i] = 1;
    for (size_t round = 0; round < 2; round++) {
        for (size_t row = 0; row < SCALES; row++) {
            scales[row] = row;
            for (size_t i = 0; i < MXFP4_GROUP / 2; i++)
                codes[row][i] = (i + round) % 16 | (15 - i) << 4;
        }
        backend_product(&OPENCL_BACKEND, rows_of(y[0], MXFP4_GROUP, SCALES),
                        rows_of(identity[0], MXFP4_GROUP, MXFP4_GROUP), &weight, 0);
        OPENCL_BACKEND.forget(&weight);
        /* A GPU may flush denormals. What overflows must not come out finite. */
        for (size_t row = LEAST_NORMAL; row < SCALES; row++) {
            float values[MXFP4_GROUP];
            matrix_row(values, &weight, row);
            for (size_t i = 0; i < MXFP4_GROUP; i++)
                cr_assert(row > LARGEST_FINITE ? !isfinite(y[i][row]) : y[i][row] == values[i]);
        }
    }
    OPENCL_BACKEND.close();
}

static int copy_with_a_wrong_bit(void *memory, const struct copy *copy)
{
    TRY(real.copy(memory, copy));
    if (!copy->to_device)
        ((uint8_t *)copy->host)[2] ^= 0x10;
    return STATUS_OK;
}

Test(device, is_refused_when_it_computes_wrongly)
{
    struct driver driver = real_driver();
    driver.copy = copy_with_a_wrong_bit;
    cr_assert_eq(start(&driver, ROOMY), STATUS_BAD_INPUT);
    cr_assert(strstr(error_message(), "differs from the processor"), "%s", error_message());
    cr_assert_null(device_buffers());
}
