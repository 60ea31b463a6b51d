#include "compute/model/attention/block.h"

#include "compute/model/attention/positions.h"
#include "compute/profile.h"
#include "proto/util/alloc.h"

_Static_assert((size_t)HEAD_DIM_LIMIT <= CAUSAL_VALUE_LIMIT, "a gated head must fit the kernel");

struct keyed_room keyed_carve(struct workspace *workspace, const struct shape *shape,
                              const struct keyed_kind *kind, struct attention_limits limits,
                              size_t kernel_floats)
{
    const struct causal causal = kind->sizes(shape);
    const size_t rows = limits.rows, past_rows = limits.has_past ? rows : 0,
                 q_width = causal.heads * (causal.key_dim + causal.rope_dim),
                 out_width = causal.heads * causal.value_dim;
    struct keyed_room room = {.kind = kind};
    room.keys = workspace_rows(workspace, rows, kind->key_floats(shape));
    room.past = workspace_rows(workspace, past_rows, room.keys.width);
    room.angles = workspace_rows(workspace, rows, kind->turned_floats(shape));
    room.positions = (uint32_t *)workspace_floats(workspace, rows);
    room.sights =
        (struct sight *)workspace_floats(workspace, rows * sizeof(struct sight) / sizeof(float));
    room.past_adapters = (adapter_id *)workspace_floats(workspace, past_rows);

    struct causal_queries *queries = &room.queries;
    queries->positions = room.positions;
    queries->q = workspace_rows(workspace, rows, q_width);
    queries->out = queries->q_gradient =
        workspace_rows(workspace, rows, size_max(out_width, limits.backward ? q_width : 0));
    queries->out.width = out_width;
    queries->q_gradient.width = q_width;
    queries->out_gradient = workspace_rows(workspace, limits.backward ? rows : 0, out_width);
    queries->peak = workspace_rows(workspace, causal.heads, rows);
    queries->sum = workspace_rows(workspace, causal.heads, rows);
    queries->mean = workspace_rows(workspace, causal.heads, rows);
    room.kernel = workspace_floats(
        workspace, size_max(kernel_floats, causal_workspace_floats(&causal, rows, limits.threads)));
    return room;
}

void keyed_make_keys(const struct block_context *block, const struct keyed_room *room,
                     struct rows x, struct spans spans)
{
    if (room->angles.width)
        position_angles(block->shape, room->angles, spans);
    profile_charge(ACTIVITY_ATTENTION);
    room->kind->make_keys(block, room, top(room->keys, x.count), x);
}

static struct keyed_call project(const struct block_context *block, const struct keyed_room *room,
                                 struct rows x, struct spans spans, const struct key_store *store)
{
    const struct shape *shape = block->shape;
    struct keyed_call call = {block, room, room->kind->sizes(shape), room->queries, spans, store};
    call.causal.window = shape->attention[block->layer] == ATTENTION_WINDOW ? shape->window : 0;
    call.causal.sinks = block->weights->vectors[ROLE_SINKS];
    struct causal_queries *queries = &call.queries;
    queries->q.count = queries->out.count = x.count;
    queries->q_gradient.count = queries->out_gradient.count = x.count;
    for (const struct span *span = spans.items; span < spans.items + spans.count; span++)
        for (size_t i = 0; i < span->count; i++)
            room->positions[span->first + i] = (uint32_t)(span->past + i);
    keyed_make_keys(block, room, x, spans);
    queries->gate = room->kind->make_queries(block, room, queries->q, x);
    return call;
}

/* Before the first block of the past that begins at this span. */
static struct past_block past_of(const struct keyed_call *call, size_t index)
{
    const struct span *span = &call->spans.items[index];
    struct past_block past = {
        index,
        {span->first, span->count, .key_position = causal_first_seen(&call->causal, span->past)},
        .block = *call->block};
    while (++index < call->spans.count && call->spans.items[index].shares_past)
        past.sight.queries += call->spans.items[index].count;
    past.block.row_adapters = call->room->past_adapters;
    for (size_t row = 0; row < call->room->past.count; row++)
        call->room->past_adapters[row] = call->block->row_adapters[span->first];
    return past;
}

int keyed_next_block(const struct keyed_call *call, struct past_block *past)
{
    struct sight *sight = &past->sight;
    sight->is_first = !sight->keys;
    sight->key_position += sight->keys;
    const size_t left = call->spans.items[past->span].past - sight->key_position;
    sight->keys = left ? even_piece(left, call->room->past.count) : 0;
    past->keys = top(call->room->past, sight->keys);
    return left ? call->store->read(call->store->context, past->span, sight->key_position,
                                    past->keys)
                : STATUS_OK;
}

static bool begins_a_past(const struct keyed_call *call, size_t index)
{
    const struct span *span = &call->spans.items[index];
    return causal_first_seen(&call->causal, span->past) < span->past && !span->shares_past;
}

static int attend_past(const struct keyed_call *call, size_t index)
{
    const struct keyed_room *room = call->room;
    struct past_block past = past_of(call, index);
    bool recalled = false;
    if (room->kind->recall)
        TRY(room->kind->recall(call, &past, &recalled));
    while (!recalled) {
        TRY(keyed_next_block(call, &past));
        if (!past.keys.count)
            break;
        causal_attend(&call->causal, &call->queries,
                      room->kind->expand(&past.block, room, past.keys),
                      (struct sights){&past.sight, 1}, room->kernel);
        profile_charge(ACTIVITY_ATTENTION);
    }
    return STATUS_OK;
}

/* The forward comes to them last, and the backward first. */
static struct sights own_sights(const struct keyed_call *call, bool backward)
{
    for (size_t i = 0; i < call->spans.count; i++) {
        const struct span *span = &call->spans.items[i];
        call->room->sights[i] = (struct sight){
            span->first, span->count,
            span->first, span->count,
            span->past,  backward || causal_first_seen(&call->causal, span->past) == span->past};
    }
    return (struct sights){call->room->sights, call->spans.count};
}

static int attend(const struct keyed_call *call, struct causal_keys *own)
{
    const struct keyed_room *room = call->room;
    for (size_t i = 0; i < call->spans.count; i++)
        if (begins_a_past(call, i))
            TRY(attend_past(call, i));
    *own = room->kind->expand(call->block, room, top(room->keys, call->queries.q.count));
    causal_attend(&call->causal, &call->queries, *own, own_sights(call, false), room->kernel);
    profile_charge(ACTIVITY_ATTENTION);
    return STATUS_OK;
}

int keyed_forward(const struct block_context *block, const union attention_room *room,
                  struct rows y, struct rows x, struct spans spans, const struct key_store *store,
                  unsigned options)
{
    const struct keyed_call call = project(block, &room->keyed, x, spans, store);
    TRY(attend(&call, &(struct causal_keys){0}));
    causal_conclude(&call.causal, &call.queries);
    profile_charge(ACTIVITY_ATTENTION);
    linear_forward(block, ROLE_O, y, call.queries.out, options);
    return STATUS_OK;
}

/* `keys` leaves as its gradient. */
static void attend_backward(const struct keyed_call *call, const struct block_context *block,
                            struct rows keys, struct causal_keys expanded, struct sights sights)
{
    const struct keyed_room *room = call->room;
    causal_attend_backward(&call->causal, &call->queries, expanded, sights, room->kernel);
    profile_charge(ACTIVITY_ATTENTION);
    if (room->kind->expand_backward)
        room->kind->expand_backward(block, room, keys);
}

static int attend_past_backward(const struct keyed_call *call, size_t index)
{
    const struct keyed_room *room = call->room;
    for (struct past_block past = past_of(call, index);;) {
        TRY(keyed_next_block(call, &past));
        if (!past.keys.count)
            return STATUS_OK;
        past.sight.is_first = false;
        attend_backward(call, &past.block, past.keys,
                        room->kind->expand(&past.block, room, past.keys),
                        (struct sights){&past.sight, 1});
        TRY(call->store->add_gradient(call->store->context, index, past.sight.key_position,
                                      past.keys));
    }
}

int keyed_backward(const struct block_context *block, const union attention_room *carved,
                   struct rows dx, struct rows dy, struct rows x, struct spans spans,
                   const struct key_store *store)
{
    const struct keyed_room *room = &carved->keyed;
    const struct keyed_call call = project(block, room, x, spans, store);
    const struct rows keys = top(room->keys, x.count);
    struct causal_keys own;
    TRY(attend(&call, &own));
    linear_backward(block, ROLE_O, call.queries.out_gradient, dy, NO_ROWS, 0);
    causal_conclude_backward(&call.causal, &call.queries);
    profile_charge(ACTIVITY_ATTENTION);
    linear_backward(block, ROLE_O, NO_ROWS, dy, call.queries.out, 0);

    attend_backward(&call, block, keys, own, own_sights(&call, true));
    for (size_t i = 0; i < spans.count; i++)
        if (begins_a_past(&call, i))
            TRY(attend_past_backward(&call, i));
    TRY(store->collect_gradient(store->context, keys));
    room->kind->keys_backward(block, room, dx, keys, x);
    room->kind->queries_backward(block, room, dx, call.queries.q_gradient, x);
    return STATUS_OK;
}
