#include "compute/backend/opencl/opencl.h"

#include "compute/backend/opencl/bands.h"
#include "compute/backend/opencl/flow.h"
#include "compute/backend/trial.h"
#include "proto/util/alloc.h"
#include "proto/util/quantity.h"

#include <dlfcn.h>

enum {
    DRIVER_BYTES = 400000000, /* its libraries, its compiler and its own staging */
    ROWS_A_TOKEN = 6,         /* of one width: x, dy and dx, each in two buffers */
    SELF_TEST_BYTES = 64000,  /* the least --gpu-memory for the trials */
};

/* Every type and option, with ragged edges; then the kernels for one type and layout. */
static const struct trial SELF_TEST[] = {
    {1, DTYPE_BF16, 125, 123, 97, .options = 0},
    {2, DTYPE_MXFP4, 125, 123, 96, .options = PRODUCT_TRANSPOSED | PRODUCT_BF16},
    {3, DTYPE_F16, 61, 57, 100, .options = PRODUCT_ADD},
    {4, DTYPE_BF16, 61, 57, 100, .options = PRODUCT_TRANSPOSED},
    {6, DTYPE_F8_E4M3, 13, 21, 160, .options = 0},
    {7, DTYPE_INT4, 13, 21, 96, .options = PRODUCT_TRANSPOSED},
    {5, DTYPE_MXFP4, 18, 96, 64, .is_chain = true},
    {8, DTYPE_F32, 69, 68, 72, .options = 0},
    {9, DTYPE_F32, 69, 68, 72, .options = PRODUCT_TRANSPOSED},
    {10, DTYPE_MXFP4, 69, 68, 96, .options = 0},
    {11, DTYPE_MXFP4, 69, 68, 96, .options = PRODUCT_TRANSPOSED},
    {12, DTYPE_BF16, 69, 68, 72, .options = 0},
    {13, DTYPE_BF16, 69, 68, 72, .options = PRODUCT_TRANSPOSED},
};
/* Rounding stays under a tenth of this; one wrong term is a thousand times more. */
static const double SELF_TEST_TOLERANCE = 1e-4;

/* One token's rows around any product, and the gradients of the adapters of an MLP. */
static size_t least_working_floats(const struct job *job, size_t layer)
{
    size_t floats = 0;
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        const struct extent extent = role_extent(&job->shape, layer, role);
        const size_t widths = role_is_linear(role) ? extent.rows + extent.columns : 0;
        const bool is_gate =
            role == ROLE_MLP_GATE || role == ROLE_SHARED_GATE || role == ROLE_EXPERT_GATE;
        const uint64_t mlp = is_gate ? UINT64_C(7) << role : 0;
        size_t ranks = 0;
        for (size_t i = 0; i < job->adapter_count; i++)
            ranks += job->adapters[i].spec.rank *
                     (size_t)__builtin_popcountll(job->adapters[i].spec.targets[layer] & mlp);
        floats = size_max(floats, (ROWS_A_TOKEN + ranks) * widths + ranks);
    }
    return floats;
}

static int check_memory(const struct job *job)
{
    size_t floats = ROWS_A_TOKEN * (job->units.head_rows + job->shape.hidden);
    for (size_t layer = 0; layer < job->shape.layers; layer++)
        floats = size_max(floats, least_working_floats(job, layer));
    const size_t least = size_max(SELF_TEST_BYTES, WORKING_SHARE * floats * sizeof(float));
    if (device_shares()->total >= least)
        return STATUS_OK;
    return REFUSE("%s of the device's memory is too little for this model and its adapters; the "
                  "least that would do is --gpu-memory %zuK",
                  quantity_bytes((double)device_shares()->total).text, divide_up(least, 1000));
}

static int self_test(const struct trial_result *expected)
{
    for (size_t i = 0; i < COUNT_OF(SELF_TEST); i++) {
        const struct trial_result actual = trial_run(&OPENCL_BACKEND, &SELF_TEST[i]);
        const double error = trial_error(actual, expected[i]);
        free(actual.values);
        TRY(device_status());
        if (!(error <= SELF_TEST_TOLERANCE))
            return FAIL("it differs from the processor by %.2g in self-test %zu", error, i + 1);
    }
    return STATUS_OK;
}

static int open_and_test(const struct driver *driver, const struct job *job,
                         const struct trial_result *expected)
{
    TRY(device_open(driver, job->settings.gpu, job->settings.gpu_memory));
    TRY(check_memory(job));
    TRY(programs_build());
    bands_open();
    for (size_t tiling = 0; tiling < TILING_COUNT; tiling++) {
        programs_impose_tiling(tiling);
        TRY(self_test(expected));
    }
    programs_impose_tiling(BEST_TILING);
    return STATUS_OK;
}

int opencl_open_with(const struct driver *driver, const struct job *job)
{
    struct trial_result expected[COUNT_OF(SELF_TEST)];
    for (size_t i = 0; i < COUNT_OF(SELF_TEST); i++)
        expected[i] = trial_run(&CPU_BACKEND, &SELF_TEST[i]);
    int status = open_and_test(driver, job, expected);
    for (size_t i = 0; i < COUNT_OF(SELF_TEST); i++)
        free(expected[i].values);
    if (status == STATUS_FAILED)
        status = REFUSE("%s cannot be used: %s. Update its driver, choose another with --gpu, or "
                        "use --device cpu",
                        device_facts()->name, error_message());
    if (status != STATUS_OK)
        device_close();
    return status;
}

int opencl_load_driver(const struct driver **driver)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        return FAIL("cannot find this program's folder: %m");
    *strrchr(self, '/') = '\0';
    AUTO_FREE char *path = text_printf("%s/../lib/lazylora/opencl.so", self);
    /* Global, where a preloaded debugger or tracer finds OpenCL. Never closed: drivers leave
       threads and exit handlers behind. */
    void *plugin = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    *driver = plugin ? dlsym(plugin, "OPENCL_DRIVER") : NULL;
    if (*driver)
        return STATUS_OK;
    return REFUSE(
        "--device gpu needs OpenCL (%s); install your GPU's OpenCL driver ('clinfo' tests "
        "it), and a lazylora that was built with ocl-icd-opencl-dev, or use --device cpu",
        dlerror());
}

int opencl_open(const struct job *job)
{
    const struct driver *driver = NULL;
    TRY(opencl_load_driver(&driver));
    return opencl_open_with(driver, job);
}

static int first_failure(void)
{
    if (device_status() == STATUS_OK)
        return STATUS_OK;
    return FAIL("%s failed: %s. Nothing of the unfinished layer was kept; run the command again, "
                "with --device cpu if this goes on",
                device_facts()->name, error_message());
}

static struct backend_usage usage(void)
{
    const struct device_facts *facts = device_facts();
    const struct device_counts counts = device_counts();
    const size_t memory = device_shares()->total;
    return (struct backend_usage){
        .device = facts->name,
        .is_gpu = facts->is_gpu,
        .memory_bytes = memory,
        .peak_bytes = counts.peak_bytes,
        .host_bytes = DRIVER_BYTES + FLOW_STAGING_BYTES + (facts->shares_memory ? memory : 0),
        .bytes_to = counts.bytes_to,
        .bytes_from = counts.bytes_from,
        .operations = counts.operations,
    };
}

const struct backend OPENCL_BACKEND = {
    .run = flow_run,
    .frozen_product = bands_frozen_product,
    .factor_product = bands_passing_product,
    .add_outer = flow_add_outer,
    .glu_forward = launch_glu_forward,
    .glu_backward = launch_glu_backward,
    .row_dots = launch_row_dots,
    .forget = bands_forget,
    .status = first_failure,
    .usage = usage,
    .close = device_close,
};
