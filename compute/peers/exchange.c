#include "compute/peers/exchange.h"

#include "compute/kernels/rowwise.h"
#include "compute/profile.h"
#include "proto/util/alloc.h"

static const size_t NO_GROUP = SIZE_MAX;

size_t exchange_slice_floats(const struct job *job, size_t adapter, size_t part)
{
    size_t floats = 0;
    for (size_t layer = 0; layer < job->shape.layers; layer++)
        floats = size_max(
            floats, adapter_part_floats(&job->adapters[adapter].spec, &job->shape, layer, part));
    return round_up(floats, PAGE_BYTES / sizeof(float));
}

static size_t views_of_each(const struct job_layout *layout)
{
    return layout_measures_steps(layout) ? SEARCH_TRIALS : 1;
}

static bool has_view(const struct job *job, size_t adapter, size_t trial, size_t trials)
{
    return trial == TRIAL_REFERENCE ? job_has_reference_adapter(job, adapter) : trial < trials;
}

size_t exchange_bytes(const struct job *job, const struct job_layout *layout)
{
    size_t floats = 0;
    for (size_t adapter = 0; adapter < job->adapter_count; adapter++)
        floats += (views_of_each(layout) + job_has_reference_adapter(job, adapter) + 1) *
                  (exchange_slice_floats(job, adapter, SLICE_DENSE) +
                   exchange_slice_floats(job, adapter, SLICE_EXPERTS));
    return floats * sizeof(float);
}

int exchange_open(struct exchange *exchange, struct stage *stage)
{
    const struct job *job = &stage->job;
    *exchange = (struct exchange){.stage = stage, .count = job->adapter_count};
    if (exchange_bytes(job, &job->layout) > stage->arena.pool_offset)
        return REFUSE("%s/run.json leaves too little room for the adapter", job->folder);
    float *next = (float *)stage->arena.base;
    for (size_t adapter = 0; adapter < exchange->count; adapter++) {
        for (size_t kind = 0; kind < SLICE_KINDS; kind++) {
            const size_t floats = exchange_slice_floats(job, adapter, kind);
            float *gradients = next;
            next += floats;
            for (size_t trial = 0; trial <= TRIAL_REFERENCE; trial++) {
                if (!has_view(job, adapter, trial, views_of_each(&job->layout)))
                    continue;
                struct adapter_view *view =
                    &exchange->views[exchange_view(exchange, adapter, trial)];
                view->spec = &job->adapters[adapter].spec;
                view->values[kind] = next;
                view->gradients[kind] = gradients;
                next += floats;
            }
        }
    }
    return stage_connect(stage, "optim", &exchange->optim);
}

void exchange_close(struct exchange *exchange)
{
    bus_close(&exchange->optim);
}

int exchange_steps_done(struct exchange *exchange, size_t *steps)
{
    AUTO_MESSAGE message_t *reply = NULL;
    TRY(bus_ask(&exchange->optim, SIGNAL(STATE_REQUEST, state_request), BODY(STATE), &reply));
    *steps = reply->state->steps_done;
    return STATUS_OK;
}

static size_t floats_in(const struct exchange *exchange, size_t adapter, size_t part)
{
    const struct job *job = &exchange->stage->job;
    return adapter_part_floats(&job->adapters[adapter].spec, &job->shape, exchange->layer, part);
}

static Lazylora__Slice slice_at(const struct exchange *exchange, size_t adapter, size_t part,
                                const float *values)
{
    Lazylora__Slice slice = LAZYLORA__SLICE__INIT;
    slice.step = (uint32_t)exchange->step;
    slice.adapter = (uint32_t)adapter;
    slice.layer = (uint32_t)exchange->layer;
    slice.part = (uint32_t)part;
    slice.offset = (uint64_t)((const uint8_t *)values - exchange->stage->arena.base);
    return slice;
}

static int fetch(struct exchange *exchange, size_t adapter, size_t part)
{
    if (!floats_in(exchange, adapter, part))
        return STATUS_OK;
    const size_t trials = exchange->step ? 1 : size_max(1, exchange->trials[adapter]);
    for (size_t trial = 0; trial < (exchange->step ? 1 : TRIAL_REFERENCE + 1); trial++) {
        if (!has_view(&exchange->stage->job, adapter, trial, trials))
            continue;
        const struct adapter_view *view = &exchange->views[exchange_view(exchange, adapter, trial)];
        Lazylora__Slice slice = slice_at(exchange, adapter, part, view->values[part > 0]);
        slice.trial = (uint32_t)trial;
        TRY(bus_ask(&exchange->optim, MESSAGE(FETCH, .fetch = &slice), BODY(DONE), NULL));
    }
    float *values = exchange->views[adapter].values[part > 0];
    profile_charge(ACTIVITY_MESSAGES);
    return exchange->on_values
               ? exchange->on_values(exchange->context, adapter, exchange->layer, part, values)
               : STATUS_OK;
}

static void clear_gradient(const struct exchange *exchange, size_t adapter, size_t part)
{
    if (exchange->step)
        memset(exchange->views[adapter].gradients[part > 0], 0,
               floats_in(exchange, adapter, part) * sizeof(float));
}

static int hand_in(struct exchange *exchange, size_t adapter, size_t part)
{
    if (!exchange->step || !floats_in(exchange, adapter, part))
        return STATUS_OK;
    float *gradient = exchange->views[adapter].gradients[part > 0];
    Lazylora__Slice slice = slice_at(exchange, adapter, part, gradient);
    if (exchange->on_gradient)
        TRY(exchange->on_gradient(exchange->context, adapter, exchange->layer, part, gradient));
    else
        TRY(bus_ask(&exchange->optim, MESSAGE(GRADIENT, .gradient = &slice), BODY(DONE), NULL));
    clear_gradient(exchange, adapter, part);
    profile_charge(ACTIVITY_MESSAGES);
    return STATUS_OK;
}

/* Adds what earlier rounds have left, and leaves the sum for later ones. */
static int carry_over(struct exchange *exchange, size_t adapter, size_t group)
{
    const struct exchange_round *round = &exchange->round;
    const struct rows gradient = rows_of(exchange->views[adapter].gradients[SLICE_EXPERTS], 1,
                                         floats_in(exchange, adapter, 1 + group));
    if (round->follows_another) {
        AUTO_FREE float *earlier = allocate(gradient.width, sizeof *earlier);
        const struct rows left = rows_of(earlier, 1, gradient.width);
        TRY(scratch_read(round->scratch, SHEET_GROUP_GRADIENT, adapter, group, left));
        rows_add(gradient, left);
    }
    if (round->another_follows) {
        TRY(scratch_write(round->scratch, SHEET_GROUP_GRADIENT, adapter, group, gradient));
        clear_gradient(exchange, adapter, 1 + group);
    } else if (round->follows_another && !group) {
        scratch_retire(round->scratch, SHEET_GROUP_GRADIENT, adapter);
    }
    return STATUS_OK;
}

/* Hands in every group before `end`. One that no token reached has a gradient of zero. */
static int close_groups(struct exchange *exchange, size_t adapter, size_t end)
{
    const size_t open = exchange->open_groups[adapter];
    for (size_t group = open == NO_GROUP ? 0 : open; group < end; group++) {
        if (exchange->step && floats_in(exchange, adapter, 1 + group))
            TRY(carry_over(exchange, adapter, group));
        if (!exchange->round.another_follows)
            TRY(hand_in(exchange, adapter, 1 + group));
    }
    return STATUS_OK;
}

int exchange_begin_layer(struct exchange *exchange, size_t layer, size_t step)
{
    exchange->layer = layer;
    exchange->step = step;
    exchange->round = (struct exchange_round){0};
    for (size_t adapter = 0; adapter < exchange->count; adapter++) {
        exchange->open_groups[adapter] = NO_GROUP;
        clear_gradient(exchange, adapter, SLICE_DENSE);
        clear_gradient(exchange, adapter, SLICE_EXPERTS);
        TRY(fetch(exchange, adapter, 0));
    }
    return STATUS_OK;
}

int exchange_begin_round(struct exchange *exchange, struct exchange_round round)
{
    for (size_t adapter = 0; round.follows_another && adapter < exchange->count; adapter++) {
        TRY(close_groups(exchange, adapter, exchange->views[adapter].spec->groups));
        exchange->open_groups[adapter] = NO_GROUP;
    }
    exchange->round = round;
    return STATUS_OK;
}

int exchange_select_expert(struct exchange *exchange, size_t expert)
{
    for (size_t adapter = 0; adapter < exchange->count; adapter++) {
        const size_t group =
            adapter_group(exchange->views[adapter].spec, &exchange->stage->job.shape, expert);
        if (group == exchange->open_groups[adapter])
            continue;
        TRY(close_groups(exchange, adapter, group));
        exchange->open_groups[adapter] = group;
        TRY(fetch(exchange, adapter, 1 + group));
    }
    return STATUS_OK;
}

int exchange_end_layer(struct exchange *exchange)
{
    for (size_t adapter = 0; adapter < exchange->count; adapter++) {
        TRY(close_groups(exchange, adapter, exchange->views[adapter].spec->groups));
        TRY(hand_in(exchange, adapter, 0));
    }
    return STATUS_OK;
}
