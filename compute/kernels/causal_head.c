#include "compute/kernels/causal_head.h"

#include "proto/util/alloc.h"

#include <float.h>
#include <math.h>

enum {
    BLOCK_QUERIES = 96,
    TILE_KEYS = 96,
    DIAGONAL_TILE_KEYS = 32, /* shorter, so that less of the masked corner is computed */
};

/* Far above a masked score, so that one gives no share even before any other has come. */
static const double LOWEST_PEAK = -FLT_MAX / 2;

/* Some of a head's queries. */
struct block {
    size_t head, first, count;
    size_t width; /* count, in whole panels */
    const uint32_t *positions;
    size_t lowest, highest;    /* of those */
    size_t first_key, end_key; /* that any of them sees */
};

/* Keys, and the columns of the block that can see any of them. */
struct score_tile {
    size_t first, count, column, width;
};

struct causal_head causal_head_carve(struct carver *carver, const struct causal *causal,
                                     size_t keys)
{
    const size_t key_dim = causal->key_dim + causal->rope_dim, value_dim = causal->value_dim;
    struct causal_head head = {.causal = causal, .lanes = lanes_chosen()};
    head.queries = carve_rows(carver, BLOCK_QUERIES, key_dim);
    head.out = carve_rows(carver, BLOCK_QUERIES, value_dim);
    head.turned_queries = carve_rows(carver, key_dim, BLOCK_QUERIES);
    head.turned_out = carve_rows(carver, value_dim, BLOCK_QUERIES);
    head.turned_query_gradients = carve_rows(carver, key_dim, BLOCK_QUERIES);
    head.scores = carve_rows(carver, TILE_KEYS, BLOCK_QUERIES);
    head.score_gradients = carve_rows(carver, TILE_KEYS, BLOCK_QUERIES);
    float **figures[] = {&head.peak, &head.sum, &head.mean};
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        *figures[i] = carve(carver, BLOCK_QUERIES);
    head.keys = carve_rows(carver, keys, key_dim);
    head.values = carve_rows(carver, keys, value_dim);
    head.key_gradients = carve_rows(carver, keys, key_dim);
    head.value_gradients = carve_rows(carver, keys, value_dim);
    return head;
}

void causal_head_gather_keys(const struct causal_head *head)
{
    head_copy(head->keys, head->k);
    head_copy(rows_columns(head->keys, head->k.width, head->rope.width), head->rope);
    head_copy(head->values, head->v);
}

/* The first of the sight's keys that is not before `position`. */
static size_t key_at(const struct sight *sight, size_t position)
{
    return size_min(sight->keys, position - size_min(position, sight->key_position));
}

static struct block block_at(const struct causal_head *head, const struct causal_queries *queries,
                             size_t index, size_t done)
{
    const struct sight *sight = head->sight;
    struct block block = {index, sight->first_query + done,
                          size_min(BLOCK_QUERIES, sight->queries - done), .lowest = SIZE_MAX};
    block.width = round_up(block.count, head->lanes->panel);
    block.positions = queries->positions + block.first;
    for (size_t query = 0; query < block.count; query++) {
        block.lowest = size_min(block.lowest, block.positions[query]);
        block.highest = size_max(block.highest, block.positions[query]);
    }
    block.first_key = key_at(sight, causal_first_seen(head->causal, block.lowest));
    block.end_key = key_at(sight, block.highest + 1);
    return block;
}

/* Has no keys once `first` is past the block's last. */
static struct score_tile tile_at(const struct causal_head *head, const struct block *block,
                                 size_t first)
{
    const size_t diagonal = key_at(head->sight, block->lowest);
    if (first < diagonal)
        return (struct score_tile){first, size_min(TILE_KEYS, diagonal - first), 0, block->width};
    size_t blind = 0;
    while (blind < block->count && block->positions[blind] < head->sight->key_position + first)
        blind++;
    const size_t column = blind - blind % head->lanes->panel;
    return (struct score_tile){first, size_min(DIAGONAL_TILE_KEYS, block->end_key - first), column,
                               block->width - column};
}

#define FOR_EACH_TILE(name, head, block)                                                      \
    for (struct score_tile name = tile_at(head, block, (block)->first_key); (name).count > 0; \
         (name) = tile_at(head, block, (name).first + (name).count))

static struct rows tile_rows(struct rows per_key, struct score_tile tile)
{
    return rows_range(per_key, tile.first, tile.count);
}

static struct rows tile_columns(struct rows turned, struct score_tile tile)
{
    return rows_columns(turned, tile.column, tile.width);
}

static struct strided as_is(struct rows rows)
{
    return (struct strided){rows.data, rows.width, rows.stride, 1};
}

static struct strided transposed(struct rows rows)
{
    return (struct strided){rows.data, rows.count, 1, rows.stride};
}

/* The block's part of rows that have `width` floats for each head. */
static struct rows in_block(struct rows all, const struct block *block, size_t width)
{
    return rows_columns(rows_range(all, block->first, block->count), block->head * width, width);
}

/* Zeros pad the block. */
static struct rows gather(struct rows buffer, struct rows all, const struct block *block)
{
    buffer.count = block->width;
    head_clear(buffer);
    head_copy(buffer, in_block(all, block, buffer.width));
    return buffer;
}

static void scale_all(const struct causal_head *head, struct rows buffer, double factor)
{
    head->lanes->scale(buffer.data, (float)factor, buffer.data, buffer.count * buffer.stride);
}

static void gather_queries(const struct causal_head *head, struct rows q, const struct block *block)
{
    const struct rows queries = gather(head->queries, q, block);
    scale_all(head, queries, M_LOG2E * head->causal->scale);
    head_transpose(head->turned_queries, queries);
}

static float *figures_of(struct rows by_head, const struct block *block)
{
    return row_at(by_head, block->head) + block->first;
}

static void gather_figures(float *buffer, struct rows by_head, const struct block *block)
{
    memset(buffer, 0, block->width * sizeof *buffer);
    memcpy(buffer, figures_of(by_head, block), block->count * sizeof *buffer);
}

static void mask(const struct causal_head *head, const struct block *block, struct score_tile tile)
{
    const size_t start = head->sight->key_position + tile.first, end = start + tile.count;
    if (end <= block->lowest + 1 && start >= causal_first_seen(head->causal, block->highest))
        return;
    for (size_t query = tile.column; query < block->count; query++) {
        const size_t position = block->positions[query];
        for (size_t key = start; key < size_min(end, causal_first_seen(head->causal, position));
             key++)
            row_at(head->scores, key - start)[query] = -INFINITY;
        for (size_t key = size_max(start, position + 1); key < end; key++)
            row_at(head->scores, key - start)[query] = -INFINITY;
    }
}

static struct rows find_scores(const struct causal_head *head, const struct block *block,
                               struct score_tile tile)
{
    const struct rows scores = tile_columns(rows_range(head->scores, 0, tile.count), tile);
    head->lanes->tile_product(scores, as_is(tile_rows(head->keys, tile)),
                              tile_columns(head->turned_queries, tile), false);
    mask(head, block, tile);
    return scores;
}

static void start_softmax(const struct causal_head *head, const struct block *block)
{
    const float *sinks = head->causal->sinks;
    const double sink = sinks ? M_LOG2E * sinks[block->head] : LOWEST_PEAK;
    const float peak = (float)ceil(sink), share = sinks ? (float)exp2(sink - peak) : 0;
    for (size_t query = 0; query < block->width; query++) {
        head->peak[query] = peak;
        head->sum[query] = share;
    }
    head_clear(head->turned_out);
}

static void resume_softmax(const struct causal_head *head, const struct causal_queries *queries,
                           const struct block *block)
{
    gather_figures(head->peak, queries->peak, block);
    gather_figures(head->sum, queries->sum, block);
    head_transpose(head->turned_out, gather(head->out, queries->out, block));
}

static void add_tile(const struct causal_head *head, const struct block *block,
                     struct score_tile tile)
{
    const struct lanes *lanes = head->lanes;
    const struct rows scores = find_scores(head, block, tile),
                      out = tile_columns(head->turned_out, tile);
    float *peak = head->peak + tile.column, *sum = head->sum + tile.column;
    lanes->tile_peak(peak, sum, out, scores);
    lanes->tile_exp(sum, scores, peak);
    lanes->tile_product(out, transposed(tile_rows(head->values, tile)), scores, true);
}

void causal_head_forward(const struct causal_head *head, const struct causal_queries *queries,
                         size_t index)
{
    for (size_t done = 0; done < head->sight->queries; done += BLOCK_QUERIES) {
        const struct block block = block_at(head, queries, index, done);
        if (head->sight->is_first)
            start_softmax(head, &block);
        else
            resume_softmax(head, queries, &block);
        gather_queries(head, queries->q, &block);
        FOR_EACH_TILE (tile, head, &block)
            add_tile(head, &block, tile);
        memcpy(figures_of(queries->peak, &block), head->peak, block.count * sizeof(float));
        memcpy(figures_of(queries->sum, &block), head->sum, block.count * sizeof(float));
        head_transpose(head->out, rows_columns(head->turned_out, 0, block.count));
        head_copy(in_block(queries->out, &block, head->out.width),
                  rows_range(head->out, 0, block.count));
    }
}

/* The tile's rows of `sums` += factors[key, query] per_query[query, :]. */
static void add_to_keys(const struct causal_head *head, struct rows sums, struct score_tile tile,
                        struct rows factors, struct rows per_query)
{
    sums.width = round_up(sums.width, head->lanes->panel);
    head->lanes->tile_product(tile_rows(sums, tile), as_is(factors),
                              rows_range(per_query, tile.column, tile.width), true);
}

static void tile_backward(const struct causal_head *head, const struct block *block,
                          struct score_tile tile)
{
    const struct lanes *lanes = head->lanes;
    const struct rows shares = find_scores(head, block, tile),
                      gradients =
                          tile_columns(rows_range(head->score_gradients, 0, tile.count), tile);
    lanes->tile_exp(head->sum + tile.column, shares, head->peak + tile.column);
    add_to_keys(head, head->value_gradients, tile, shares, head->out);
    lanes->tile_product(gradients, as_is(tile_rows(head->values, tile)),
                        tile_columns(head->turned_out, tile), false);
    lanes->tile_softmax_backward(gradients, shares, head->mean + tile.column);
    add_to_keys(head, head->key_gradients, tile, gradients, head->queries);
    lanes->tile_product(tile_columns(head->turned_query_gradients, tile),
                        transposed(tile_rows(head->keys, tile)), gradients, true);
}

static void scatter_query_gradients(const struct causal_head *head, struct rows all,
                                    const struct block *block)
{
    const struct rows found = rows_range(head->queries, 0, block->count),
                      target = in_block(all, block, found.width);
    head_transpose(found, rows_columns(head->turned_query_gradients, 0, block->count));
    for (size_t query = 0; query < block->count; query++) {
        head_read_ahead(target, query);
        (head->sight->is_first ? head->lanes->scale : head->lanes->add_scaled)(
            row_at(target, query), head->causal->scale, row_at(found, query), found.width);
    }
}

void causal_head_begin_backward(const struct causal_head *head)
{
    head_clear(head->key_gradients);
    head_clear(head->value_gradients);
}

void causal_head_backward(const struct causal_head *head, const struct causal_queries *queries,
                          size_t index)
{
    for (size_t done = 0; done < head->sight->queries; done += BLOCK_QUERIES) {
        const struct block block = block_at(head, queries, index, done);
        gather_queries(head, queries->q, &block);
        gather_figures(head->peak, queries->peak, &block);
        gather_figures(head->sum, queries->sum, &block);
        gather_figures(head->mean, queries->mean, &block);
        head_transpose(head->turned_out, gather(head->out, queries->out_gradient, &block));
        head_clear(head->turned_query_gradients);
        FOR_EACH_TILE (tile, head, &block)
            tile_backward(head, &block, tile);
        scatter_query_gradients(head, queries->q_gradient, &block);
    }
}

void causal_head_end_backward(const struct causal_head *head, struct rows rope_gradient)
{
    scale_all(head, head->key_gradients, M_LN2); /* the queries were scaled for the base 2 */
    head_copy(head->k, rows_columns(head->key_gradients, 0, head->k.width));
    head_copy(rope_gradient, rows_columns(head->key_gradients, head->k.width, head->rope.width));
    head_copy(head->v, head->value_gradients);
}
