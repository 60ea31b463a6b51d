/* Forward sweeps over every row. The tracer records the routing that each sweep announces. */
#include "compute/jobs/jobs.h"
#include "compute/peers/announce.h"
#include "compute/peers/intake.h"
#include "compute/sweep/series.h"
#include "proto/util/alloc.h"

static int announce_losses(void *context)
{
    struct engine *engine = context;
    for (size_t i = 0; i < engine->batch.count; i++) {
        const struct sequence *sequence = &engine->batch.sequences[i];
        if (!sequence->label_count)
            continue;
        /* A loss stands at its label, one after the token that predicts it. */
        AUTO_FREE float *losses = allocate(sequence->count, sizeof *losses);
        memcpy(losses + 1, engine->batch.losses + sequence->first,
               (sequence->count - 1) * sizeof *losses);
        Lazylora__SequenceLoss loss = LAZYLORA__SEQUENCE_LOSS__INIT;
        loss.sequence = (uint32_t)i;
        loss.loss = sequence->loss / (double)sequence->label_count;
        loss.top1 = (double)sequence->correct / (double)sequence->label_count;
        loss.n_token_losses = sequence->count;
        loss.token_losses = losses;
        TRY(bus_send(&engine->stage->tracer, EVENT(SEQUENCE_LOSS, .sequence_loss = &loss)));
    }
    return announce_flush(engine->stage);
}

int trace_job(struct engine *engine)
{
    const size_t sweeps = engine->job->layout.steps;
    TRY(announce_start(engine->stage, 0, sweeps));
    struct row_request request = {.max_tokens = engine->layout.sweep_tokens};
    for (struct series series = {.engine = engine};;) {
        AUTO_MESSAGE message_t *rows = NULL;
        TRY(intake_request(&engine->reader, &engine->shape, request, &rows));
        if (!rows->batch->n_rows)
            return STATUS_OK;
        request.first_row += rows->batch->n_rows;
        batch_free(&engine->batch);
        intake_add_rows(&engine->batch, rows, sole_adapter(engine));
        engine->another_follows = series.sweeps + 1 < sweeps;
        /* The tracer keeps the outcome, and writes its traces at the end of the last sweep. */
        const bool is_last = request.first_row == engine->job->datasets[0].rows;
        TRY(series_sweep(&series, (struct sweep_outcome){&(char){0}, 1, announce_losses, engine,
                                                         .is_never_stored = is_last}));
    }
}
