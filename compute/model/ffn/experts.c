#include "compute/model/ffn/experts.h"

#include "compute/kernels/rowwise.h"
#include "compute/kernels/team.h"
#include "compute/model/ffn/router.h"
#include "compute/profile.h"
#include "proto/util/alloc.h"

enum { VALUES_PER_TASK = 16384 };

struct expert_room expert_carve(struct workspace *workspace, const struct shape *shape,
                                size_t tokens, size_t tile_rows)
{
    struct expert_room room;
    room.roster.starts = (uint32_t *)workspace_floats(workspace, shape->experts + 2);
    room.roster.picks = (uint32_t *)workspace_floats(workspace, tokens * shape->top_k);
    room.in = workspace_rows(workspace, tile_rows, shape_routed_width(shape));
    room.out = workspace_rows(workspace, tile_rows, shape_routed_width(shape));
    room.adapters = (adapter_id *)workspace_floats(workspace, tile_rows);
    room.agreements = workspace_floats(workspace, tile_rows);
    return room;
}

void roster_fill(const struct roster *roster, const struct shape *shape, struct rows routes,
                 const bool *wanted)
{
    /* A counting sort, shifted by one so that placing the picks leaves each expert's start. */
    const size_t top_k = shape->top_k;
    memset(roster->starts, 0, (shape->experts + 2) * sizeof *roster->starts);
    for (size_t pick = 0; pick < routes.count * top_k; pick++)
        if (!wanted || wanted[pick / top_k])
            roster->starts[route_expert(row_at(routes, pick / top_k), pick % top_k) + 2]++;
    for (size_t expert = 0; expert < shape->experts; expert++)
        roster->starts[expert + 2] += roster->starts[expert + 1];
    for (uint32_t pick = 0; pick < routes.count * top_k; pick++)
        if (!wanted || wanted[pick / top_k])
            roster->picks[roster->starts[route_expert(row_at(routes, pick / top_k), pick % top_k) +
                                         1]++] = pick;
}

/* Some of one expert's picks. */
struct expert_tile {
    const struct shape *shape;
    const struct expert_room *room;
    const struct expert_traffic *traffic;
    const adapter_id *row_adapters;
    bool backward;
    const uint32_t *picks;
    size_t count, rows_per_task;
    void (*move)(const struct expert_tile *tile, size_t index, size_t row, size_t pick);
};

static float weight_of(const struct expert_tile *tile, size_t row, size_t pick)
{
    return route_weight(tile->shape, row_at(tile->traffic->routes, row), pick);
}

static void gather(const struct expert_tile *tile, size_t index, size_t row, size_t pick)
{
    const struct expert_room *room = tile->room;
    memcpy(row_at(room->in, index), row_at(tile->traffic->inputs, row),
           room->in.width * sizeof(float));
    room->adapters[index] = tile->row_adapters[row];
    if (tile->backward)
        vector_scale(row_at(room->out, index), weight_of(tile, row, pick),
                     row_at(tile->traffic->sum_gradient, row), room->out.width);
}

static void scatter(const struct expert_tile *tile, size_t index, size_t row, size_t pick)
{
    const struct expert_room *room = tile->room;
    vector_add_scaled(row_at(tile->traffic->sums, row),
                      tile->backward ? 1 : weight_of(tile, row, pick), row_at(room->out, index),
                      room->out.width);
    if (tile->backward)
        row_at(tile->traffic->agreements, row)[pick] = room->agreements[index];
}

static void move_some(void *context, size_t task, size_t worker)
{
    (void)worker;
    const struct expert_tile *tile = context;
    const size_t first = task * tile->rows_per_task, top_k = tile->shape->top_k;
    for (size_t index = first; index < size_min(tile->count, first + tile->rows_per_task); index++)
        tile->move(tile, index, tile->picks[index] / top_k, tile->picks[index] % top_k);
}

static void move_all(struct expert_tile *tile,
                     void (*move)(const struct expert_tile *, size_t, size_t, size_t))
{
    tile->move = move;
    team_run(divide_up(tile->count, tile->rows_per_task), move_some, tile);
    profile_charge(ACTIVITY_ROUTING);
}

static void serve(const struct block_context *block, const struct expert_room *room,
                  const struct mlp_room *mlp, size_t expert, const struct expert_traffic *traffic,
                  bool backward)
{
    struct block_context gathered = *block;
    gathered.row_adapters = room->adapters;
    struct expert_tile tile = {.shape = block->shape,
                               .room = room,
                               .traffic = traffic,
                               .row_adapters = block->row_adapters,
                               .backward = backward,
                               .picks = room->roster.picks + room->roster.starts[expert],
                               .rows_per_task = divide_up(VALUES_PER_TASK, room->in.width)};
    size_t left = room->roster.starts[expert + 1] - room->roster.starts[expert];
    for (; left > 0; left -= tile.count, tile.picks += tile.count) {
        tile.count = even_piece(left, room->in.count);
        const struct rows in = top(room->in, tile.count), out = top(room->out, tile.count);
        move_all(&tile, gather);
        if (backward)
            mlp_backward(&gathered, mlp, ROLE_EXPERT_GATE, out, out, in, room->agreements);
        else
            mlp_forward(&gathered, mlp, ROLE_EXPERT_GATE, out, in, 0);
        move_all(&tile, scatter);
    }
}

void expert_forward(const struct block_context *block, const struct expert_room *room,
                    const struct mlp_room *mlp, size_t expert, const struct expert_traffic *traffic)
{
    serve(block, room, mlp, expert, traffic, false);
}

void expert_backward(const struct block_context *block, const struct expert_room *room,
                     const struct mlp_room *mlp, size_t expert,
                     const struct expert_traffic *traffic)
{
    serve(block, room, mlp, expert, traffic, true);
}
