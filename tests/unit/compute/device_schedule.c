/* What is asked of a device, seen by a driver that computes nothing. It plays a 2 GB card, keeps
   its own count of memory, and fails the test if it is asked for what a real one would refuse. */
#include "compute/backend/opencl/bands.h"
#include "compute/model/ffn/mlp.h"
#include "proto/util/alloc.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <sys/mman.h>

TestSuite(device_schedule, .timeout = 120);

enum { TWO_GB = 2000000000, CHUNK = 1024, HEAD_ROWS = 4608, RANK = 16 };

static const struct shape K3 = {
    .vocabulary = 163840,
    .hidden = 7168,
    .layers = 3,
    .attention = {ATTENTION_KDA, ATTENTION_KDA, ATTENTION_MLA},
    .kda_heads = 96,
    .kda_dim = 128,
    .conv_taps = 4,
    .full_rank_gate = true,
    .mla_heads = 96,
    .kv_rank = 512,
    .nope_dim = 128,
    .rope_dim = 64,
    .value_dim = 128,
    .q_rank = 1536,
    .mla_gate = true,
    .dense_layers = 1,
    .dense_width = 33792,
    .experts = 896,
    .top_k = 16,
    .expert_width = 3072,
    .shared_width = 6144,
    .latent = 3584,
};

static struct {
    struct device_facts facts;
    size_t kernel_items;
    size_t bytes, peak_bytes, allocations;
    uint64_t launched, awaited, copied, copied_beside_kernels;
    size_t calls, failing_call;
} card = {{"a mock", true, false, 1U << 31, 1U << 29, 48 << 10, 1024, {1024, 1024}, 5},
          .kernel_items = 1024};

struct memory {
    size_t bytes;
    uint64_t last_kernel;
};

/* Criterion's assertions are too slow to run this often when they hold. */
#define REQUIRE(condition)              \
    do {                                \
        if (!(condition))               \
            cr_assert_fail(#condition); \
    } while (0)

static int outcome(void)
{
    return ++card.calls == card.failing_call ? FAIL("it fell off the bus") : STATUS_OK;
}

static int mock_open(const char *choice, struct device_facts *facts)
{
    (void)choice;
    *facts = card.facts;
    card.launched = card.awaited = card.peak_bytes = card.calls = 0;
    return STATUS_OK;
}

static void mock_close(void)
{
    REQUIRE(card.bytes == 0);
}

static int mock_build(const char *source, const char *options, const char *name, void **kernel,
                      size_t *most_items)
{
    (void)options;
    REQUIRE(strstr(source, name));
    *kernel = &card;
    *most_items = card.kernel_items;
    return STATUS_OK;
}

static int mock_allocate(size_t bytes, void **result)
{
    TRY(outcome());
    REQUIRE(bytes > 0 && bytes <= card.facts.largest_buffer);
    struct memory *memory = *result = allocate(1, sizeof *memory);
    memory->bytes = bytes;
    card.allocations++;
    card.peak_bytes = size_max(card.peak_bytes, card.bytes += bytes);
    return STATUS_OK;
}

static void mock_release(void *memory)
{
    card.bytes -= ((struct memory *)memory)->bytes;
    free(memory);
}

static int mock_copy(void *handle, const struct copy *copy)
{
    const struct memory *memory = handle;
    const size_t bytes = copy->rows * copy->row_bytes;
    REQUIRE(memory->last_kernel <= card.awaited && copy->offset + bytes <= memory->bytes);
    card.copied += bytes;
    card.copied_beside_kernels += card.awaited < card.launched ? bytes : 0;
    return outcome();
}

static int mock_launch(void *const memories[LAUNCH_BUFFERS], const struct launch *launch)
{
    const size_t *items = launch->items, *sides = card.facts.group_sides;
    REQUIRE(items[0] * items[1] <= size_min(card.kernel_items, card.facts.group_items));
    REQUIRE(items[0] <= sides[0] && items[1] <= sides[1] && launch->groups[0] && launch->groups[1]);
    REQUIRE(++card.launched - card.awaited <= LAUNCHES_IN_FLIGHT);
    for (size_t i = 0; i < LAUNCH_BUFFERS; i++)
        ((struct memory *)memories[i])->last_kernel = card.launched;
    return outcome();
}

static int mock_await(void)
{
    REQUIRE(card.awaited++ < card.launched);
    return outcome();
}

static const struct driver MOCK = {mock_open,    mock_close, mock_build,  mock_allocate,
                                   mock_release, mock_copy,  mock_launch, mock_await};

/* Stands for weights and activations, which only the driver would touch. */
static uint8_t *nowhere;
static struct weights weights;

static void open_card(size_t memory)
{
    kernels_start(ISA_PORTABLE, 1);
    if (!nowhere)
        nowhere = mmap(NULL, (size_t)1 << 32, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert_eq(device_open(&MOCK, NULL, memory), STATUS_OK);
    cr_assert_eq(programs_build(), STATUS_OK);
    bands_open();
}

static struct rows rows_nowhere(size_t count, size_t width)
{
    return rows_of((float *)nowhere, count, width);
}

static void take_weights(size_t layer)
{
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        const struct extent extent = role_extent(&K3, layer, role);
        weights.matrices[role] =
            (struct matrix){role_is_expert(role) ? DTYPE_MXFP4 : DTYPE_BF16, nowhere + role,
                            nowhere, role == ROLE_HEAD ? HEAD_ROWS : extent.rows, extent.columns};
    }
}

static void release(enum role first, enum role last)
{
    for (enum role role = first; role <= last; role++)
        OPENCL_BACKEND.forget(&weights.matrices[role]);
}

static void multiply(enum role role, size_t count, bool plain, bool transposed)
{
    const struct matrix *weight = &weights.matrices[role];
    if (!weight->rows)
        return;
    const struct rows in = rows_nowhere(count, weight->columns),
                      out = rows_nowhere(count, weight->rows);
    if (plain)
        backend_product(&OPENCL_BACKEND, out, in, weight, 0);
    if (transposed)
        backend_product(&OPENCL_BACKEND, in, out, weight, PRODUCT_TRANSPOSED);
}

/* With an adapter on all three matrices. */
static void run_mlp(size_t layer, enum role gate, size_t count, bool backward)
{
    static const adapter_id row_adapters[CHUNK];
    static float factors[1 << 21];
    struct adapter_spec spec = {RANK, 1, .scale = 1};
    spec.targets[layer] = UINT64_C(7) << gate;
    const struct adapter_view view = {&spec, {factors, factors}, {factors, factors}};
    const struct block_context block = {
        &K3, layer, &weights, &OPENCL_BACKEND, 0, &view, .row_adapters = row_adapters};
    const struct mlp_room unused = {0};
    const struct rows x = rows_nowhere(count, weights.matrices[gate].columns);
    if (backward)
        mlp_backward(&block, &unused, gate, x, x, x, role_is_expert(gate) ? x.data : NULL);
    else
        mlp_forward(&block, &unused, gate, x, x, 0);
}

/* The products of a layer as a sweep makes them, with the picks spread evenly. */
static void run_layer(size_t layer, size_t tokens, bool backward)
{
    const bool routes = shape_has_experts(&K3, layer);
    take_weights(layer);
    for (size_t chunk = 0; chunk < tokens / CHUNK; chunk++)
        for (enum role role = 0; role <= ROLE_O; role++)
            if (role_is_linear(role))
                multiply(role, CHUNK, !backward || role != ROLE_O, backward);
    release(0, ROLE_O);
    for (size_t chunk = 0; chunk < tokens / CHUNK; chunk++) {
        multiply(ROLE_LATENT_DOWN, CHUNK, true, backward);
        multiply(ROLE_ROUTER, CHUNK, !backward, backward);
        multiply(ROLE_LATENT_UP, CHUNK, !backward, backward);
        run_mlp(layer, routes ? ROLE_SHARED_GATE : ROLE_MLP_GATE, CHUNK, backward);
    }
    const size_t picks = tokens * K3.top_k;
    for (size_t expert = 0; routes && expert < K3.experts; expert++) {
        run_mlp(layer, ROLE_EXPERT_GATE, (picks + expert) / K3.experts, backward);
        release(ROLE_EXPERT_GATE, ROLE_EXPERT_DOWN);
    }
    release(ROLE_MLP_GATE, ROLE_SHARED_DOWN);
}

static void run_head(size_t tokens)
{
    take_weights(0);
    for (size_t first = 0; first < K3.vocabulary; first += HEAD_ROWS) {
        weights.matrices[ROLE_HEAD].rows = size_min(HEAD_ROWS, K3.vocabulary - first);
        for (size_t chunk = 0; chunk < tokens / CHUNK; chunk++)
            multiply(ROLE_HEAD, CHUNK, true, true);
        release(ROLE_HEAD, ROLE_HEAD);
    }
}

/* With --verbose, this prints the table of docs/gpu.md. */
Test(device_schedule, real_layers_fit_two_gigabytes)
{
    static const char *const names[] = {"first layer", "KDA layer", "MLA layer", "head"};
    for (size_t tokens = 1024; tokens <= 16384; tokens *= 16) {
        for (size_t part = 0; part < COUNT_OF(names); part++) {
            open_card(TWO_GB);
            card.copied = card.copied_beside_kernels = card.allocations = 0;
            for (size_t pass = 0; pass < 2 && part < K3.layers; pass++)
                run_layer(part, tokens, pass);
            if (part == K3.layers)
                run_head(tokens);
            const struct device_counts counts = device_counts();
            cr_assert_eq(OPENCL_BACKEND.status(), STATUS_OK, "%s", error_message());
            cr_assert_eq(counts.peak_bytes, card.peak_bytes);
            cr_assert_eq(counts.bytes_to + counts.bytes_from, card.copied);
            cr_assert_leq(card.peak_bytes, TWO_GB);
            cr_assert_lt(card.allocations, 896, "each expert should reuse the last one's buffers");
            cr_assert_gt(card.copied_beside_kernels, card.copied / 3);
            cr_log_info("%s, %zu tokens: %.2f GB to, %.2f GB from, %.0f %% beside a kernel, %.1f "
                        "TFLOP, peak %.2f GB",
                        names[part], tokens, counts.bytes_to / 1e9, counts.bytes_from / 1e9,
                        100.0 * card.copied_beside_kernels / card.copied, counts.operations / 1e12,
                        card.peak_bytes / 1e9);
            OPENCL_BACKEND.close();
        }
    }
}

Test(device_schedule, an_expert_crosses_once_packed_and_only_its_ends_follow)
{
    enum { ROWS = 300, WIDTH = 3072, LATENT = 3584 };
    const size_t factors = 3 * RANK * (WIDTH + LATENT) * sizeof(float),
                 rows = ROWS * LATENT * sizeof(float);
    open_card(0);
    take_weights(1);
    run_mlp(1, ROLE_EXPERT_GATE, ROWS, false);
    cr_assert_eq(device_counts().bytes_to, 3 * WIDTH * LATENT / 32 * 17 + factors + rows);
    cr_assert_eq(device_counts().bytes_from, rows);
    OPENCL_BACKEND.close();
}

Test(device_schedule, a_dense_weight_stays_until_it_is_released)
{
    const size_t weight = 12288 * 7168 * 2, rows = CHUNK * 7168 * sizeof(float);
    open_card(0);
    take_weights(1);
    multiply(ROLE_Q, CHUNK, true, false);
    multiply(ROLE_Q, CHUNK, true, false);
    cr_assert_eq(device_counts().bytes_to, weight + 2 * rows);
    release(ROLE_Q, ROLE_Q);
    multiply(ROLE_Q, CHUNK, true, false);
    cr_assert_eq(device_counts().bytes_to, 2 * weight + 3 * rows);
    OPENCL_BACKEND.close();
}

Test(device_schedule, a_feeble_device_is_kept_within_its_limits)
{
    card.facts =
        (struct device_facts){"feeble", true, false, 1 << 28, 1 << 23, 4096, 64, {8, 64}, 1};
    card.kernel_items = 6;
    open_card(0);
    take_weights(0);
    run_mlp(0, ROLE_MLP_GATE, 200, true);
    cr_assert_eq(OPENCL_BACKEND.status(), STATUS_OK, "%s", error_message());
    cr_assert_leq(card.peak_bytes, card.facts.memory / 4 * 3);
    OPENCL_BACKEND.close();
}

Test(device_schedule, a_failure_of_any_call_is_reported_and_is_the_last_call)
{
    for (card.failing_call = 1;; card.failing_call++) {
        open_card(0);
        take_weights(1);
        run_mlp(1, ROLE_EXPERT_GATE, 18, true);
        const int status = OPENCL_BACKEND.status();
        OPENCL_BACKEND.close();
        if (card.calls < card.failing_call)
            break;
        cr_assert_eq(card.calls, card.failing_call);
        cr_assert_eq(status, STATUS_FAILED);
        cr_assert(strstr(error_message(), "a mock failed: it fell off the bus"));
    }
    cr_assert_eq(card.awaited, card.launched);
    cr_assert_gt(card.calls, 50);
}
