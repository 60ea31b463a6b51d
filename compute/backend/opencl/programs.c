#include "compute/backend/opencl/programs.h"

#include "proto/util/alloc.h"
#include "proto/util/embed.h"

EMBED(PRODUCT_SOURCE, "compute/backend/opencl/product.cl");
EMBED(ROWWISE_SOURCE, "compute/backend/opencl/rowwise.cl");

enum { OUTPUTS, ROWS }; /* the dimensions of a launch */
enum { ROWWISE_ITEMS = 64, ITEMS_TO_FILL_A_UNIT = 256 };

struct product_tiling {
    size_t items[2], sums[2]; /* of a work-group, and of one item: powers of two */
    size_t depth;
    double cost; /* of a multiply-add: smaller tiles load more for each */
};

enum { SMALL_TILES, LARGE_TILES };

/* Chosen from 13 on an H100: for an adapter or an expert's few rows, and for all else. */
static const struct product_tiling TILINGS[TILING_COUNT] = {
    [SMALL_TILES] = {{8, 16}, {4, 2}, .depth = 32, .cost = 1.9},
    [LARGE_TILES] = {{16, 8}, {4, 8}, .depth = 16, .cost = 1},
};

#define ANY_TYPE DTYPE_OTHER

struct product_kind {
    size_t tiling;
    enum dtype dtype;
    unsigned layout;
};

/* A kernel that knows its type and layout is up to three times as fast, but each takes time to
   compile. The first that suits a product is used. */
static const struct product_kind KINDS[] = {
    {SMALL_TILES, DTYPE_F32, 0},   {SMALL_TILES, DTYPE_F32, PRODUCT_TRANSPOSED},
    {SMALL_TILES, DTYPE_MXFP4, 0}, {SMALL_TILES, DTYPE_MXFP4, PRODUCT_TRANSPOSED},
    {LARGE_TILES, DTYPE_MXFP4, 0}, {LARGE_TILES, DTYPE_MXFP4, PRODUCT_TRANSPOSED},
    {LARGE_TILES, DTYPE_BF16, 0},  {LARGE_TILES, DTYPE_BF16, PRODUCT_TRANSPOSED},
    {SMALL_TILES, ANY_TYPE, 0},    {LARGE_TILES, ANY_TYPE, 0},
};

struct product_program {
    struct product_tiling tiling; /* as far as the device allows it */
    void *kernel;
};

struct rowwise {
    void *kernel;
    size_t items;
};

static struct {
    struct product_program products[COUNT_OF(KINDS)];
    struct rowwise glu_forward, glu_backward, row_dots;
    size_t imposed;
} programs;

static size_t span(const struct product_tiling *tiling, size_t dimension)
{
    return tiling->items[dimension] * tiling->sums[dimension];
}

static size_t group_items(const struct product_tiling *tiling)
{
    return tiling->items[OUTPUTS] * tiling->items[ROWS];
}

static bool fits_device(const struct product_tiling *tiling)
{
    const struct device_facts *facts = device_facts();
    const size_t staged = tiling->depth * (span(tiling, OUTPUTS) + span(tiling, ROWS) + 8);
    return group_items(tiling) <= facts->group_items &&
           tiling->items[OUTPUTS] <= facts->group_sides[OUTPUTS] &&
           tiling->items[ROWS] <= facts->group_sides[ROWS] &&
           staged * sizeof(float) <= facts->local_bytes;
}

static int compile_product(const struct product_kind *kind, struct product_program *program,
                           size_t *most_items)
{
    const struct product_tiling *tiling = &program->tiling;
    AUTO_FREE char *options = text_printf(
        "-D GROUP_OUTPUTS=%zu -D GROUP_ROWS=%zu -D ITEM_OUTPUTS=%zu -D ITEM_ROWS=%zu -D DEPTH=%zu "
        "-D TYPE_F32=%d -D TYPE_BF16=%d -D TYPE_F16=%d -D TYPE_MXFP4=%d -D TYPE_INT4=%d -D "
        "TYPE_FP8=%d "
        "-D TRANSPOSED=%d -D ADD=%d -D ROUNDED=%d -D X_TURNED=%d "
        "-D ANY_TYPE=%d -D W_TYPE=%d -D LAYOUT=%u",
        tiling->items[OUTPUTS], tiling->items[ROWS], tiling->sums[OUTPUTS], tiling->sums[ROWS],
        tiling->depth, DTYPE_F32, DTYPE_BF16, DTYPE_F16, DTYPE_MXFP4, DTYPE_INT4, DTYPE_F8_E4M3,
        PRODUCT_TRANSPOSED, PRODUCT_ADD, PRODUCT_BF16, PRODUCT_X_TURNED, ANY_TYPE, kind->dtype,
        kind->layout);
    return device_build(PRODUCT_SOURCE, options, "product", &program->kernel, most_items);
}

/* Halves the work-group until both the device and the compiled kernel allow it. */
static int build_product(const struct product_kind *kind, struct product_program *program)
{
    struct product_tiling *tiling = &program->tiling;
    *tiling = TILINGS[kind->tiling];
    for (;; tiling->items[tiling->items[ROWS] >= tiling->items[OUTPUTS] ? ROWS : OUTPUTS] /= 2) {
        size_t most_items = 0;
        if (fits_device(tiling))
            TRY(compile_product(kind, program, &most_items));
        if (group_items(tiling) <= most_items)
            return STATUS_OK;
        if (group_items(tiling) == 1)
            return FAIL("it has too little local memory");
    }
}

static int build_rowwise(const char *name, struct rowwise *program)
{
    size_t most_items = size_min(device_facts()->group_items, device_facts()->group_sides[0]);
    do {
        program->items = size_min(ROWWISE_ITEMS, most_items);
        AUTO_FREE char *options = text_printf("-D ITEMS=%zu", program->items);
        TRY(device_build(ROWWISE_SOURCE, options, name, &program->kernel, &most_items));
    } while (most_items < program->items);
    return STATUS_OK;
}

int programs_build(void)
{
    programs.imposed = BEST_TILING;
    for (size_t i = 0; i < COUNT_OF(KINDS); i++)
        TRY(build_product(&KINDS[i], &programs.products[i]));
    TRY(build_rowwise("glu_forward", &programs.glu_forward));
    TRY(build_rowwise("glu_backward", &programs.glu_backward));
    return build_rowwise("row_dots", &programs.row_dots);
}

void programs_impose_tiling(size_t tiling)
{
    programs.imposed = tiling;
}

/* Too few items to fill the device take as long as enough would. */
static double duration(const struct product_tiling *tiling, struct backend_rows y)
{
    const size_t groups =
        divide_up(y.count, span(tiling, ROWS)) * divide_up(y.width, span(tiling, OUTPUTS));
    const size_t items =
        size_max(groups * group_items(tiling), device_facts()->units * ITEMS_TO_FILL_A_UNIT);
    return tiling->cost * (double)(items * tiling->sums[ROWS] * tiling->sums[OUTPUTS]);
}

static size_t best_tiling(struct backend_rows y)
{
    if (programs.imposed != BEST_TILING)
        return programs.imposed;
    return duration(&TILINGS[SMALL_TILES], y) < duration(&TILINGS[LARGE_TILES], y) ? SMALL_TILES
                                                                                   : LARGE_TILES;
}

/* As in the kernel. */
static bool is_regular(struct backend_rows rows)
{
    return (rows.offset | rows.stride | rows.width) % 4 == 0;
}

static const struct product_program *program_for(struct product_kind wanted)
{
    for (size_t i = 0;; i++) {
        const struct product_kind *kind = &KINDS[i];
        if (kind->tiling == wanted.tiling &&
            (kind->dtype == ANY_TYPE ||
             (kind->dtype == wanted.dtype && kind->layout == wanted.layout)))
            return &programs.products[i];
    }
}

static uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

void launch_product(struct backend_rows y, struct backend_rows x, struct backend_rows w,
                    enum dtype dtype, unsigned options, float scale)
{
    const struct product_program *program = program_for(
        (struct product_kind){best_tiling(y), is_regular(x) && is_regular(w) ? dtype : ANY_TYPE,
                              options & (PRODUCT_TRANSPOSED | PRODUCT_X_TURNED)});
    const struct product_tiling *tiling = &program->tiling;
    const size_t depth = options & PRODUCT_TRANSPOSED ? w.count : w.width;
    const uint32_t words[] = {(uint32_t)y.offset,
                              (uint32_t)y.stride,
                              (uint32_t)x.offset,
                              (uint32_t)x.stride,
                              (uint32_t)w.offset,
                              (uint32_t)w.stride,
                              dtype,
                              (uint32_t)(w.count * patch_bytes(dtype, w.width)),
                              (uint32_t)y.count,
                              (uint32_t)y.width,
                              (uint32_t)depth,
                              options,
                              bits_of(scale)};
    const struct launch launch = {program->kernel, words, COUNT_OF(words),
                                  .groups = {divide_up(y.width, span(tiling, OUTPUTS)),
                                             divide_up(y.count, span(tiling, ROWS))},
                                  .items = {tiling->items[OUTPUTS], tiling->items[ROWS]}};
    device_launch((struct device_buffer *[]){y.memory, x.memory, w.memory}, &launch,
                  2 * y.count * y.width * depth);
}

static void launch_glu(const struct rowwise *program, struct backend_rows h,
                       struct backend_rows gate, struct backend_rows up, struct glu glu)
{
    const uint32_t words[] = {(uint32_t)h.width, bits_of(glu.gate_cap), bits_of(glu.up_cap),
                              bits_of(glu.limit), bits_of(glu.sharpness)};
    const struct launch launch = {program->kernel, words, COUNT_OF(words),
                                  .groups = {divide_up(h.width, program->items), h.count},
                                  .items = {program->items, 1}};
    device_launch((struct device_buffer *[]){h.memory, gate.memory, up.memory}, &launch, 0);
}

void launch_glu_forward(struct backend_rows h, struct backend_rows gate, struct backend_rows up,
                        struct glu glu)
{
    launch_glu(&programs.glu_forward, h, gate, up, glu);
}

void launch_glu_backward(struct backend_rows gate, struct backend_rows up,
                         struct backend_rows h_gradient, struct glu glu)
{
    launch_glu(&programs.glu_backward, h_gradient, gate, up, glu);
}

void launch_row_dots(struct backend_rows dots, struct backend_rows a, struct backend_rows b)
{
    const uint32_t width = (uint32_t)a.width;
    const struct launch launch = {programs.row_dots.kernel, &width, 1, .groups = {1, a.count},
                                  .items = {programs.row_dots.items, 1}};
    device_launch((struct device_buffer *[]){dots.memory, a.memory, b.memory}, &launch, 0);
}
