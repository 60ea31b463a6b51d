#include "compute/sweep/sweep.h"

#include "compute/peers/announce.h"
#include "compute/profile.h"
#include "compute/sweep/bank.h"
#include "compute/sweep/frozen.h"
#include "compute/sweep/read_plan.h"
#include "compute/sweep/sublayer.h"
#include "proto/util/alloc.h"
#include "proto/util/clock.h"

#include <math.h>

static const double DURABLE_SECONDS = 1;
/* For the progress bar, beside a layer's forward. */
static const double HEAD_EFFORT = 0.5, BACKWARD_EFFORT = 1.6;

size_t sweep_workspace_bytes(const struct shape *shape, const struct job_layout *layout)
{
    struct workspace head = {0}, bank = {0};
    head_measure(&head, shape, layout);
    bank_measure(&bank, shape, layout);
    size_t floats = size_max(head.used, layout->backward ? bank.used : 0);
    for (size_t layer = 0; layer < shape->layers; layer++) {
        struct workspace attention = {0}, feed = {0};
        attention_measure(&attention, shape, layout, layer);
        (shape_has_experts(shape, layer) ? moe_measure : dense_measure)(&feed, shape, layout,
                                                                        layer);
        floats = size_max(floats, size_max(attention.used, feed.used));
    }
    return round_up(floats * sizeof(float), PAGE_BYTES);
}

static int feed_sublayer(struct engine *engine, size_t layer, bool backward)
{
    return (shape_has_experts(&engine->shape, layer) ? moe_sublayer : dense_sublayer)(engine, layer,
                                                                                      backward);
}

static void retire_activations(struct engine *engine, size_t layer, bool keep_input)
{
    if (!keep_input)
        scratch_retire(&engine->scratch, SHEET_STREAM, 2 * layer);
    scratch_retire(&engine->scratch, SHEET_STREAM, 2 * layer + 1);
    scratch_retire(&engine->scratch, SHEET_ROUTED_SUM, layer);
    scratch_retire(&engine->scratch, SHEET_STATE, layer);
}

static int forward(struct engine *engine, size_t layer)
{
    const struct shape *shape = &engine->shape;
    if (layer == 0 && !engine->replays)
        TRY(embedding_forward(engine));
    TRY(exchange_begin_layer(&engine->exchange, layer, 0));
    TRY(attention_sublayer(engine, layer, false));
    TRY(feed_sublayer(engine, layer, false));
    if (layer + 1 == engine->cache.layer)
        TRY(frozen_keep(engine));
    const size_t kept = engine->layout.kept_layers, above = shape->layers - layer;
    if (!engine->pieces.trained_tokens || layer < engine->lowest_layer)
        retire_activations(engine, layer, shape_pushes(shape, layer));
    else if (kept && above > kept)
        retire_activations(engine, layer,
                           shape_pushes(shape, layer) || above % kept == 0 ||
                               layer == engine->lowest_layer);
    return engine->after_forward ? engine->after_forward(engine->context, layer) : STATUS_OK;
}

static int redo_forward(struct engine *engine, size_t layer)
{
    memset(engine->exchange.trials, 0, sizeof engine->exchange.trials);
    TRY(exchange_begin_layer(&engine->exchange, layer, 0));
    TRY(attention_sublayer(engine, layer, false));
    TRY(feed_sublayer(engine, layer, false));
    if (!read_plan_redoes(engine, engine->position + 1))
        scratch_retire(&engine->scratch, SHEET_STREAM, 2 * layer + 2);
    return STATUS_OK;
}

static int backward(struct engine *engine, size_t layer)
{
    TRY(exchange_begin_layer(&engine->exchange, layer, engine->resume_point.step));
    TRY(feed_sublayer(engine, layer, true));
    if (shape_pushes(&engine->shape, layer))
        TRY(bank_fold(engine, layer));
    TRY(attention_sublayer(engine, layer, true));
    retire_activations(engine, layer, false);
    scratch_retire(&engine->scratch, SHEET_GRADIENT, 2 * layer + 1);
    scratch_retire(&engine->scratch, SHEET_GRADIENT, 2 * layer + 2);
    return exchange_end_layer(&engine->exchange);
}

int sweep_position(struct engine *engine, size_t position)
{
    const size_t layer = read_plan_layer(engine, position);
    const bool redoes = read_plan_redoes(engine, position);
    engine->position = position;
    engine->rounding = engine_is_past_head(engine) && !redoes ? engine->precision.backward
                                                              : engine->precision.forward;
    if (redoes)
        return redo_forward(engine, layer);
    if (position == engine->shape.layers)
        return head_run(engine);
    return position < engine->shape.layers ? forward(engine, layer) : backward(engine, layer);
}

bool sweep_is_worth_syncing(double seconds)
{
    return seconds > DURABLE_SECONDS;
}

int sweep_commit(struct engine *engine, double seconds)
{
    engine->syncs |= engine->resumable && sweep_is_worth_syncing(seconds);
    const bool durable = engine->syncs;
    if (durable && engine->resume_point.position > engine->shape.layers + 1)
        TRY(bus_ask(&engine->exchange.optim, SIGNAL(FLUSH, flush), BODY(DONE), NULL));
    TRY(scratch_settle(&engine->scratch, durable));
    if (engine->recall.open.count)
        TRY(scratch_settle(&engine->recall, durable));
    /* In a series, what the head has found is only in memory until its outcome is stored. */
    const bool awaits_outcome =
        engine->job->keeps_work && engine->resume_point.position > engine->shape.layers;
    if (engine->resumable && !awaits_outcome)
        TRY(resume_point_save(&engine->resume_point, &engine->scratch, durable));
    scratch_purge(&engine->scratch);
    profile_charge(ACTIVITY_COMMIT);
    return STATUS_OK;
}

static double effort_before(const struct engine *engine, size_t position)
{
    const size_t layers = engine->shape.layers;
    return position <= layers
               ? (double)position
               : (double)layers + HEAD_EFFORT + BACKWARD_EFFORT * (double)(position - layers - 1);
}

/* Adds what has been spent since the last call to the resume point, and describes it. */
static Lazylora__LayerDone account(struct engine *engine, size_t position)
{
    struct meter *last = &engine->meter;
    const struct meter now = {clock_now(),
                              profile_seconds(ACTIVITY_WAITING),
                              engine->supply.disk_seconds,
                              engine->supply.bytes_read,
                              engine->supply.retries,
                              engine->scratch.bytes_written};
    Lazylora__LayerDone done = LAZYLORA__LAYER_DONE__INIT;
    done.step = (uint32_t)engine->resume_point.step;
    done.phase = read_plan_phase(engine, position);
    done.layer = (uint32_t)read_plan_layer(engine, position);
    done.seconds = now.clock - last->clock;
    done.wait_seconds = now.wait_seconds - last->wait_seconds;
    done.disk_seconds = now.disk_seconds - last->disk_seconds;
    done.bytes_read = now.bytes_read - last->bytes_read;
    done.read_retries = (uint32_t)(now.retries - last->retries);
    const double skipped = effort_before(engine, read_plan_start(engine));
    done.fraction = fmax(0, effort_before(engine, position + 1) - skipped) /
                    (effort_before(engine, read_plan_end(engine)) - skipped);

    struct resume_point *point = &engine->resume_point;
    *(done.phase == LAZYLORA__PHASE__PHASE_BACKWARD ? &point->backward_seconds
                                                    : &point->forward_seconds) += done.seconds;
    point->wait_seconds += done.wait_seconds;
    point->disk_seconds += done.disk_seconds;
    point->bytes_read += done.bytes_read;
    point->retries += done.read_retries;
    point->scratch_bytes += now.scratch_bytes - last->scratch_bytes;
    *last = now;
    return done;
}

static int run_position(struct engine *engine, size_t position)
{
    TRY(sweep_position(engine, position));
    bool arrived = false;
    TRY(supply_poll(&engine->supply, &arrived));
    Lazylora__LayerDone done = account(engine, position);
    if (done.phase == LAZYLORA__PHASE__PHASE_FORWARD)
        TRY(announce_routing(engine->stage, engine->resume_point.step, position, &engine->batch,
                             &engine->pieces, engine->routes, engine->norms));
    TRY(bus_send(&engine->stage->tracer, EVENT(LAYER, .layer = &done)));
    /* A layer that the resume point has passed is never sent again, so its trace must be on disk.
     */
    const bool is_recorded = engine->job->settings.trace || engine->job->kind == JOB_TRACE;
    if (engine->resumable && is_recorded && done.phase != LAZYLORA__PHASE__PHASE_HEAD)
        TRY(announce_flush(engine->stage));
    if (done.phase == LAZYLORA__PHASE__PHASE_HEAD && engine->after_head)
        TRY(engine->after_head(engine->context));
    engine->resume_point.position = (uint32_t)position + 1;
    return sweep_commit(engine, done.seconds);
}

/* After a restart, the stored routes say which experts the backward will read. */
static int recall_routes(struct engine *engine)
{
    const size_t position = engine->resume_point.position, layers = engine->shape.layers;
    const size_t end =
        position <= layers
            ? position
            : size_min(layers, read_plan_layer(engine, position - 1) + engine->layout.kept_layers);
    for (size_t layer = engine->lowest_layer; engine->pieces.trained_tokens && layer < end;
         layer++) {
        if (!shape_has_experts(&engine->shape, layer))
            continue;
        TRY(scratch_read(&engine->scratch, SHEET_ROUTES, layer, 0,
                         top(engine->routes, engine->pieces.tokens)));
        read_plan_note_routes(engine, layer, engine->pieces.tokens);
    }
    return STATUS_OK;
}

static int skip_frozen_layers(struct engine *engine)
{
    bool sound = false;
    TRY(frozen_restore(engine, &sound));
    if (!sound)
        return read_plan_from(engine, 0);
    engine->resume_point.position = (uint32_t)engine->cache.layer;
    return STATUS_OK;
}

static int begin(struct engine *engine)
{
    const struct resume_point *point = &engine->resume_point;
    if (point->position == 0)
        engine->resume_point.is_traced = engine->job->settings.trace;
    engine_cut_batch(engine);
    engine->scratch.salt =
        engine->pieces.digest ^ engine->batch.aid_digest ^
        (engine->fills_cache ? point->batch_digest : point->step << 32 ^ point->held_out_row);
    engine->routed_layers = 0;
    TRY(announce_sweep(engine->stage, point->step, &engine->batch, &engine->pieces,
                       point->position > 0));
    /* A stage that was killed may have left anything unsynced. */
    engine->scratch.has_unsynced = point->position > 0;
    engine->syncs = engine->resumable &&
                    sweep_is_worth_syncing(point->forward_seconds + point->backward_seconds);
    if (point->position > 0)
        return recall_routes(engine);
    bool cached = false;
    TRY(frozen_find(engine, &cached));
    /* The disk starts at once, but the last step's scratch must stay until its update is saved. */
    TRY(read_plan_from(engine, cached ? engine->cache.layer : 0));
    TRY(exchange_steps_done(&engine->exchange, &(size_t){0}));
    TRY(scratch_clear(&engine->scratch));
    if (point->held_out_row)
        TRY(sweep_commit(engine, 0));
    return cached ? skip_frozen_layers(engine) : STATUS_OK;
}

int sweep_run(struct engine *engine)
{
    TRY(begin(engine));
    for (size_t position = engine->resume_point.position; position < read_plan_end(engine);
         position++) {
        if (position > 0)
            TRY(read_plan_from(engine, position));
        TRY(run_position(engine, position));
    }
    return STATUS_OK;
}

int sweep_once(struct engine *engine, size_t step)
{
    engine->resume_point = (struct resume_point){.step = step};
    const int status = sweep_run(engine);
    return status == STATUS_SCRATCH_LOST
               ? FAIL("%s; check that disk and run the command again", error_message())
               : status;
}
