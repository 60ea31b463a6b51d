/* The loops around the tile kernels, for every instruction set.

   A thread claims a block of y and finishes it alone, in memory of its own. For each stretch of
   the sum it copies the block's rows of x, which then stay in the second-level cache, and decodes
   one panel after another. Meanwhile it prefetches what comes next, a little before each tile. */
#include "compute/kernels/panel.h"
#include "compute/kernels/team.h"
#include "proto/base.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    HUGE_PAGE = 2 << 20,
    MOST_BLOCK_ROWS = 512,
    LEAST_BLOCK_ROWS = 24,
    MOST_BLOCK_PANELS = 32,
    LEAST_BLOCK_PANELS = 2,
    SUMS_FLOATS = HUGE_PAGE / sizeof(float) - (PANEL_WIDTH + MOST_BLOCK_ROWS) * PANEL_DEPTH,
    /* Multiply-adds that repay waking one more thread. */
    WORK_FOR_A_THREAD = 1 << 18,
};

struct workspace {
    float panel[PANEL_DEPTH * PANEL_WIDTH];
    float x[MOST_BLOCK_ROWS * PANEL_DEPTH];
    float sums[SUMS_FLOATS];
};

struct job {
    const struct product_kernels *kernels;
    struct rows y, x;
    struct patch weight;
    bool transposed, add, rounded;
    bool x_by_columns, y_by_columns; /* stored as its transpose */
    size_t rows, outputs, depth;

    size_t threads, stretch, block_rows, block_panels;
    size_t panels; /* across y */
    size_t units;  /* panels, in all the bands of block_rows rows */
    _Alignas(CACHE_LINE) atomic_size_t claimed;
};

struct range {
    size_t first, count;
};

struct block {
    const struct job *job;
    struct workspace *space;
    struct range rows, outputs;
    struct rows sums;
};

static struct workspace *workspace_of(size_t worker)
{
    static char *memory[TEAM_LIMIT];
    const bool fresh = !memory[worker];
    if (fresh) /* pages outside the aligned part are never touched */
        memory[worker] = allocate(2, HUGE_PAGE);
    void *aligned = memory[worker] + -(uintptr_t)memory[worker] % HUGE_PAGE;
    if (fresh)
        madvise(aligned, HUGE_PAGE, MADV_HUGEPAGE);
    return aligned;
}

size_t product_memory_bytes(size_t threads)
{
    return threads * sizeof(struct workspace);
}

/* Up to `most` from `offset` into the range; empty past its end. */
static struct range range_part(struct range range, size_t offset, size_t most)
{
    offset = size_min(offset, range.count);
    return (struct range){range.first + offset, size_min(most, range.count - offset)};
}

static struct range stretch_at(const struct job *job, size_t first)
{
    return range_part((struct range){0, job->depth}, first, job->stretch);
}

static struct patch weight_part(const struct job *job, struct range outputs, struct range depth)
{
    const struct range rows = job->transposed ? depth : outputs;
    const struct range columns = job->transposed ? outputs : depth;
    return patch_part(&job->weight, rows.first, rows.count, columns.first, columns.count);
}

/* Prefetches the patch's first rows, and takes them off it. */
ALWAYS_INLINE void prefetch_rows(struct patch *patch, size_t count)
{
    const size_t bytes = patch_bytes(patch->dtype, patch->columns);
    count = size_min(count, patch->rows);
    patch->rows -= count;
    for (; count; count--, patch->data += patch->stride) {
        for (size_t offset = 0; offset < bytes; offset += CACHE_LINE)
            __builtin_prefetch(patch->data + offset, 0, 2);
        __builtin_prefetch(patch->data + bytes - 1, 0, 2);
        if (patch->dtype == DTYPE_MXFP4) {
            __builtin_prefetch(patch->scales, 0, 2);
            patch->scales += patch->scale_stride;
        }
    }
}

static struct patch patch_share(struct patch patch, size_t index, size_t shares)
{
    if (!patch.rows || !patch.columns)
        return (struct patch){0};
    const size_t each = divide_up(patch.rows, shares);
    const struct range rows = range_part((struct range){0, patch.rows}, index * each, each);
    return patch_part(&patch, rows.first, rows.count, 0, patch.columns);
}

/* What to prefetch of the weight during a panel. A transposed panel takes only a sliver of each
   row, so several neighbours share the work of fetching whole lines for the next several. */
static struct patch weight_ahead(const struct block *block, struct range depth, size_t panel)
{
    const struct job *job = block->job;
    const size_t sliver = patch_bytes(job->weight.dtype, PANEL_WIDTH);
    const size_t together = job->transposed ? 2 * CACHE_LINE / sliver : 1;
    const size_t width = together * PANEL_WIDTH, group = panel / together;
    const size_t sharers =
        divide_up(range_part(block->outputs, group * width, width).count, PANEL_WIDTH);
    struct range outputs = range_part(block->outputs, (group + 1) * width, width);
    if (!outputs.count) {
        outputs = range_part(block->outputs, 0, width);
        depth = stretch_at(job, depth.first + depth.count);
    }
    return patch_share(weight_part(job, outputs, depth), panel % together, sharers);
}

static struct patch patch_of_rows(struct rows rows)
{
    return (struct patch){.dtype = DTYPE_F32,
                          .data = (const uint8_t *)rows.data,
                          .rows = rows.count,
                          .columns = rows.width,
                          .stride = rows.stride * sizeof(float)};
}

static struct rows x_part(const struct job *job, struct range rows, struct range depth)
{
    return rows_columns(rows_range(job->x, rows.first, rows.count), depth.first, depth.count);
}

/* With a single panel to meet, x is not worth copying. */
static bool x_stays_in_place(const struct block *block)
{
    return block->outputs.count <= PANEL_WIDTH && !block->job->rounded && !block->job->x_by_columns;
}

static struct patch x_ahead(const struct block *block, struct range depth, size_t panel)
{
    const struct job *job = block->job;
    if (job->x_by_columns || x_stays_in_place(block))
        return (struct patch){0};
    const struct rows next = x_part(job, block->rows, stretch_at(job, depth.first + depth.count));
    return patch_share(patch_of_rows(next), panel, divide_up(block->outputs.count, PANEL_WIDTH));
}

static void vector_to_bf16(void *half, const float *x, size_t count)
{
    for (size_t i = 0; i < count; i++)
        memcpy((char *)half + 2 * i, &(uint16_t){bf16_from_float(x[i])}, 2);
}

static void vector_from_bf16(float *y, const void *half, size_t count)
{
    dtype_to_float(y, half, DTYPE_BF16, count);
}

static void vector_add_scaled(float *y, float scale, const float *x, size_t count)
{
    for (size_t i = 0; i < count; i++)
        y[i] += scale * x[i];
}

static void pack_row(float *packed, const float *x, size_t count, const struct job *job)
{
    if (job->kernels->paired) {
        packed[(count - 1) / 2] = 0; /* an odd value's partner */
        vector_to_bf16(packed, x, count);
    } else if (job->rounded) {
        uint16_t halves[PANEL_DEPTH];
        vector_to_bf16(halves, x, count);
        vector_from_bf16(packed, halves, count);
    } else {
        memcpy(packed, x, count * sizeof *x);
    }
}

/* The block's rows of x over one stretch, in steps. */
static struct rows pack_x(const struct block *block, struct range depth)
{
    const struct job *job = block->job;
    if (x_stays_in_place(block))
        return x_part(job, block->rows, depth);
    const size_t steps = job->kernels->paired ? divide_up(depth.count, 2) : depth.count;
    const struct rows packed = {block->space->x, block->rows.count, steps, PANEL_DEPTH};
    if (job->x_by_columns) {
        for (size_t step = 0; step < steps; step++)
            for (size_t row = 0; row < packed.count; row++)
                row_at(packed, row)[step] =
                    row_at(job->x, depth.first + step)[block->rows.first + row];
        return packed;
    }
    const struct rows x = x_part(job, block->rows, depth);
    for (size_t row = 0; row < x.count; row++)
        pack_row(row_at(packed, row), row_at(x, row), x.width, job);
    return packed;
}

static void multiply_panel(const struct block *block, struct rows x, struct range depth,
                           size_t panel)
{
    const struct job *job = block->job;
    const struct range outputs = range_part(block->outputs, panel * PANEL_WIDTH, PANEL_WIDTH);
    const struct patch patch = weight_part(job, outputs, depth);
    panel_decode(block->space->panel, &patch, job->transposed, job->kernels);

    const struct tile_kernel kernel =
        outputs.count > PANEL_HALF ? job->kernels->whole : job->kernels->half;
    struct tile tile = {.sums = block->sums.data + panel * PANEL_WIDTH,
                        .sums_stride = block->sums.stride,
                        .x = x.data,
                        .x_stride = x.stride,
                        .panel = block->space->panel,
                        .steps = x.width,
                        .add = depth.first > 0};
    struct patch next_weight = weight_ahead(block, depth, panel);
    struct patch next_x = x_ahead(block, depth, panel);
    /* Tiles of nearly equal height: a leftover row or two could not keep the multipliers busy. */
    const size_t tiles = divide_up(x.count, kernel.most_rows);
    const size_t height = x.count / tiles, taller = x.count % tiles;
    const size_t weight_rows = divide_up(next_weight.rows, tiles);
    const size_t x_rows = divide_up(next_x.rows, tiles);
    for (size_t index = 0; index < tiles; index++) {
        const size_t rows = height + (index < taller);
        prefetch_rows(&next_weight, weight_rows);
        prefetch_rows(&next_x, x_rows);
        kernel.multiply(&tile, rows);
        tile.sums += rows * tile.sums_stride;
        tile.x += rows * tile.x_stride;
    }
}

static void deliver(const struct block *block)
{
    const struct job *job = block->job;
    const struct rows sums = block->sums;
    if (job->y_by_columns) {
        for (size_t output = 0; output < sums.width; output++) {
            float *y = row_at(job->y, block->outputs.first + output) + block->rows.first;
            for (size_t row = 0; row < sums.count; row++)
                y[row] += row_at(sums, row)[output];
        }
        return;
    }
    for (size_t row = 0; row < sums.count; row++) {
        float *y = row_at(job->y, block->rows.first + row) + block->outputs.first;
        if (job->add)
            vector_add_scaled(y, 1, row_at(sums, row), sums.width);
        else
            memcpy(y, row_at(sums, row), sums.width * sizeof *y);
    }
}

static void multiply_block(const struct job *job, struct range units, struct workspace *space)
{
    struct block block = {
        .job = job,
        .space = space,
        .rows = range_part((struct range){0, job->rows},
                           units.first / job->panels * job->block_rows, job->block_rows),
        .outputs = range_part((struct range){0, job->outputs},
                              units.first % job->panels * PANEL_WIDTH, units.count * PANEL_WIDTH),
    };
    /* An odd number of lines a row spreads a column over all the cache's sets. */
    block.sums = (struct rows){space->sums, block.rows.count, block.outputs.count,
                               units.count * PANEL_WIDTH + LINE_FLOATS};
    for (size_t first = 0; first < job->depth; first += job->stretch) {
        const struct range depth = stretch_at(job, first);
        const struct rows x = pack_x(&block, depth);
        for (size_t panel = 0; panel < units.count; panel++)
            multiply_panel(&block, x, depth, panel);
    }
    deliver(&block);
}

/* Blocks shrink as the work runs out, so that the threads finish together. */
static struct range claim(struct job *job)
{
    struct range units = {atomic_load(&job->claimed), 0};
    do {
        if (units.first == job->units)
            return (struct range){0};
        const size_t fair = divide_up(job->units - units.first, 2 * job->threads - 1);
        const size_t most = size_min(size_max(fair, LEAST_BLOCK_PANELS), job->block_panels);
        const size_t in_band = job->panels - units.first % job->panels;
        units.count = divide_up(in_band, divide_up(in_band, most));
    } while (!atomic_compare_exchange_weak(&job->claimed, &units.first, units.first + units.count));
    return units;
}

static void work(void *context, size_t index, size_t worker)
{
    (void)index;
    for (struct range units; (units = claim(context)).count;)
        multiply_block(context, units, workspace_of(worker));
}

/* Rows of packed x that fill half the second-level cache. */
static size_t cached_rows(void)
{
    static atomic_size_t known;
    if (!known) {
        const long reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
        const size_t bytes = reported > 0 ? (size_t)reported : 256 << 10;
        const size_t rows = bytes / 2 / (PANEL_DEPTH * sizeof(float));
        known = size_min(size_max(rows, 4 * LEAST_BLOCK_ROWS), MOST_BLOCK_ROWS);
    }
    return known;
}

static void plan(struct job *job)
{
    job->stretch = job->kernels->paired ? 2 * PANEL_DEPTH : PANEL_DEPTH;
    job->panels = divide_up(job->outputs, PANEL_WIDTH);
    /* Decoding and delivering cost about as much as a few more rows and steps. */
    const size_t work = (job->rows + 4) * (job->depth + 8) * round_up(job->outputs, PANEL_HALF);
    job->threads = size_min(team_available(), divide_up(work, WORK_FOR_A_THREAD));

    /* A short sum is bound by memory, and its sums must still be cached when they are delivered. */
    const size_t most_rows = job->depth <= job->stretch ? cached_rows() / 8 : cached_rows();
    /* A narrow y has to be shared out by rows. */
    const size_t wanted = divide_up(2 * (job->threads - 1) * LEAST_BLOCK_PANELS, job->panels);
    const size_t bands =
        size_max(divide_up(job->rows, most_rows), size_min(wanted, job->rows / LEAST_BLOCK_ROWS));
    job->block_rows = divide_up(job->rows, bands);
    job->block_panels =
        size_min((SUMS_FLOATS / job->block_rows - LINE_FLOATS) / PANEL_WIDTH, MOST_BLOCK_PANELS);
    job->units = divide_up(job->rows, job->block_rows) * job->panels;
}

static void run(struct job *job)
{
    if (!job->rows || !job->outputs)
        return;
    if (!job->depth) {
        for (size_t row = 0; row < job->rows && !job->add; row++)
            memset(row_at(job->y, row), 0, job->outputs * sizeof(float));
        return;
    }
    plan(job);
    team_run(job->threads, work, job);
}

void product_with(const struct product_kernels *kernels, struct rows y, struct rows x,
                  const struct matrix *weight, unsigned options)
{
    const bool transposed = options & PRODUCT_TRANSPOSED;
    run(&(struct job){
        .kernels = kernels,
        .y = y,
        .x = x,
        .weight = patch_of(weight),
        .transposed = transposed,
        .add = options & PRODUCT_ADD,
        .rounded = options & PRODUCT_BF16,
        .rows = x.count,
        .outputs = transposed ? weight->columns : weight->rows,
        .depth = transposed ? weight->rows : weight->columns,
    });
}

void product(struct rows y, struct rows x, const struct matrix *weight, unsigned options)
{
    product_with(product_kernels_for(weight->dtype, options), y, x, weight, options);
}

void product_outer_add(float *sum, struct rows a, struct rows b)
{
    /* The wider side plays the weight, whose rows are copied as they lie. */
    const bool swapped = a.width > b.width;
    const struct rows narrow = swapped ? b : a, wide = swapped ? a : b;
    run(&(struct job){
        .kernels = product_kernels_for(DTYPE_F32, 0),
        .y = rows_of(sum, a.width, b.width),
        .y_by_columns = swapped,
        .x = narrow,
        .x_by_columns = true,
        .weight = patch_of_rows(wide),
        .transposed = true,
        .add = true,
        .rows = narrow.width,
        .outputs = wide.width,
        .depth = a.count,
    });
}
