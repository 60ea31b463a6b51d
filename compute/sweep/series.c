#include "compute/sweep/series.h"

#include "compute/store/outcomes.h"
#include "compute/sweep/sweep.h"
#include "proto/util/alloc.h"

#include <xxhash.h>

static int start_over(struct series *self)
{
    struct engine *engine = self->engine;
    AUTO_FREE char *cause = text_printf("%s", error_message());
    TRY(scratch_clear(&engine->outcomes));
    TRY(scratch_clear(&engine->scratch));
    if (!self->may_start_over)
        return FAIL("%s; check that disk, and run the command again to start over", cause);
    TRY(NOTIFY(engine->stage, WARNING, "%s; starting over", cause));
    return STATUS_SCRATCH_LOST;
}

static int run_sweep(struct series *self)
{
    struct engine *engine = self->engine;
    struct resume_point *point = &engine->resume_point;
    engine->resumable = engine->job->keeps_work;
    if (engine->resumable && !self->has_swept)
        resume_point_load(point, &engine->scratch);
    if (point->step != self->sweeps)
        *point = (struct resume_point){.step = self->sweeps};
    self->has_swept = true;
    int status = sweep_run(engine);
    if (status == STATUS_SCRATCH_LOST) {
        TRY(NOTIFY(engine->stage, WARNING, "%s; redoing the sweep", error_message()));
        point->position = 0;
        status = sweep_run(engine);
    }
    self->latest = (struct sweep_cost){point->forward_seconds, point->bytes_read};
    return status == STATUS_SCRATCH_LOST ? start_over(self) : status;
}

int series_sweep(struct series *series, struct sweep_outcome outcome)
{
    struct engine *engine = series->engine;
    const struct batch *batch = &engine->batch;
    const size_t cost_bytes = sizeof series->latest, bytes = cost_bytes + outcome.bytes;
    const struct outcome_place place = {
        .first_row = series->next_row,
        .key = XXH3_64bits(batch->ids, batch->tokens * sizeof *batch->ids)};
    series->sweeps++;
    series->next_row += outcome_rows(bytes);
    AUTO_FREE char *stored = allocate(bytes, 1);
    if (engine->job->keeps_work && outcome_read(&engine->outcomes, place, stored, bytes)) {
        memcpy(&series->latest, stored, cost_bytes);
        memcpy(outcome.data, stored + cost_bytes, outcome.bytes);
    } else {
        TRY(run_sweep(series));
        TRY(outcome.make(outcome.context));
        memcpy(stored, &series->latest, cost_bytes);
        memcpy(stored + cost_bytes, outcome.data, outcome.bytes);
        if (engine->job->keeps_work && !outcome.is_never_stored)
            TRY(outcome_write(&engine->outcomes, place, stored, bytes));
        TRY(scratch_settle(&engine->outcomes, sweep_is_worth_syncing(series->latest.seconds)));
    }
    series->bytes_read += series->latest.bytes_read;
    return STATUS_OK;
}

/* A batch's sequences, and then its losses. */
struct stored_scores {
    const struct batch *batch;
    char *data;
    size_t sequence_bytes, loss_bytes;
};

static int take_scores(void *context)
{
    const struct stored_scores *scores = context;
    memcpy(scores->data, scores->batch->sequences, scores->sequence_bytes);
    memcpy(scores->data + scores->sequence_bytes, scores->batch->losses, scores->loss_bytes);
    return STATUS_OK;
}

int series_score(struct series *series)
{
    struct batch *batch = &series->engine->batch;
    const size_t sequence_bytes = batch->count * sizeof *batch->sequences,
                 loss_bytes = batch->tokens * sizeof *batch->losses;
    AUTO_FREE char *data = allocate(sequence_bytes + loss_bytes, 1);
    struct stored_scores scores = {batch, data, sequence_bytes, loss_bytes};
    TRY(series_sweep(series, (struct sweep_outcome){data, sequence_bytes + loss_bytes, take_scores,
                                                    .context = &scores}));
    memcpy(batch->sequences, data, sequence_bytes);
    memcpy(batch->losses, data + sequence_bytes, loss_bytes);
    return STATUS_OK;
}
