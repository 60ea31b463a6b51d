#include "compute/jobs/trial.h"

#include "compute/peers/announce.h"
#include "compute/peers/intake.h"
#include "proto/cluster/ranks.h"
#include "proto/formats/tokens.h"
#include "proto/util/alloc.h"

#include <math.h>

int trials_open(struct trials *trials, struct engine *engine)
{
    struct bus *optim = &engine->exchange.optim;
    AUTO_MESSAGE message_t *reply = NULL;
    TRY(bus_ask(optim, SIGNAL(STATE_REQUEST, state_request), BODY(STATE), &reply));
    const Lazylora__OptimState *state = reply->state;
    if (state->n_trials > engine->job->adapter_count)
        return bus_reject(optim, reply);
    *trials = (struct trials){.revision = state->revision};
    for (size_t i = 0; i < state->n_trials; i++) {
        if (state->trials[i] > (layout_measures_steps(&engine->layout) ? SEARCH_TRIALS : 0))
            return bus_reject(optim, reply);
        trials->counts[i] = state->trials[i];
        trials->searching |= state->trials[i] > CHECK_TRIALS;
        trials->any |= state->trials[i] > 0;
    }
    return STATUS_OK;
}

size_t trials_room(const struct trials *trials, const struct engine *engine)
{
    return trials->any ? CHECK_TRIALS * engine->layout.probe_tokens : 0;
}

/* Adds those of the rows that fit the probe, and counts them. */
static size_t add_fitting(struct engine *engine, const message_t *rows, size_t view)
{
    struct batch *batch = &engine->batch;
    const size_t count =
        intake_add_fitting(batch, rows, engine->layout.probe_tokens, true, (int)view);
    for (size_t i = batch->count - count; i < batch->count; i++)
        batch->sequences[i].is_probe = true;
    return count;
}

/* The probe comes from the step's own batch, which no update has seen in this epoch. If all its
   rows are too long, from the nearest batch that has a shorter one. */
static int add_probe(struct trials *trials, struct engine *engine, size_t adapter)
{
    const struct job_adapter *record = &engine->job->adapters[adapter];
    const size_t last = record->steps + 1;
    trials->probes[adapter].first = engine->batch.count;
    trials->probes[adapter].rows = 0;
    for (size_t tried = 0; !trials->probes[adapter].rows && tried < last; tried++) {
        const struct row_request request = {.dataset = record->dataset,
                                            .seed = record->seed,
                                            .step =
                                                (engine->resume_point.step - 1 + tried) % last + 1,
                                            .max_tokens = engine->layout.batch_tokens};
        AUTO_MESSAGE message_t *rows = NULL;
        TRY(intake_request(&engine->reader, &engine->shape, request, &rows));
        for (size_t trial = 0; trial < trials->counts[adapter]; trial++)
            trials->probes[adapter].rows =
                add_fitting(engine, rows, exchange_view(&engine->exchange, adapter, trial));
    }
    return STATUS_OK;
}

int trials_add_probes(struct trials *trials, struct engine *engine)
{
    for (size_t adapter = 0; !ranks_own() && adapter < engine->job->adapter_count; adapter++)
        if (trials->counts[adapter])
            TRY(add_probe(trials, engine, adapter));
    return STATUS_OK;
}

/* [adapters, SEARCH_TRIALS] */
struct trial_losses {
    double losses[VIEW_LIMIT], errors[VIEW_LIMIT];
};

/* Of the changes that a trial makes to the loss of each label, or else of each example. */
struct changes {
    double count, sum, squares;
};

static void add_change(struct changes *changes, double change)
{
    changes->count++;
    changes->sum += change;
    changes->squares += change * change;
}

static void add_changes(struct changes *changes, const struct batch *batch,
                        const struct sequence *own, const struct sequence *undone)
{
    if (own->loss_kind == LOSS_SFT) {
        for (size_t i = 0; i < own->count; i++)
            if (batch_has_label(batch, own->first + i))
                add_change(changes, own->marks.weight * ((double)batch->losses[own->first + i] -
                                                         batch->losses[undone->first + i]));
    } else if (own->marks.side != SIDE_REJECTED) {
        struct tally with = {0}, without = {0};
        for (size_t i = 0; i < side_rows(own->marks.side); i++) {
            tally_add(&with, own + i);
            tally_add(&without, undone + i);
        }
        add_change(changes, tally_loss(&with) - tally_loss(&without));
    }
}

static void measure_trial(const struct trials *trials, const struct batch *batch, size_t adapter,
                          size_t trial, struct trial_losses *found)
{
    const size_t rows = trials->probes[adapter].rows;
    const struct sequence *first = batch->sequences + trials->probes[adapter].first;
    struct tally tally = {0};
    struct changes changes = {0};
    for (size_t i = 0; i < rows; i++) {
        tally_add(&tally, first + trial * rows + i);
        add_changes(&changes, batch, first + trial * rows + i, first + TRIAL_UNDONE * rows + i);
    }
    const double count = fmax(changes.count, 1);
    found->losses[adapter * SEARCH_TRIALS + trial] = tally_loss(&tally);
    found->errors[adapter * SEARCH_TRIALS + trial] =
        sqrt(fmax(0, changes.squares - changes.sum * changes.sum / count)) / count;
}

/* Rank 0's losses, but no number for an adapter if any rank's rows gave it none. */
static int pool_losses(const struct trials *trials, const struct engine *engine,
                       struct trial_losses *found)
{
    const struct resume_point *point = &engine->resume_point;
    *found = (struct trial_losses){0};
    for (size_t adapter = 0; adapter < engine->job->adapter_count; adapter++) {
        for (size_t trial = 0; trials->probes[adapter].rows && trial < trials->counts[adapter];
             trial++)
            measure_trial(trials, &engine->batch, adapter, trial, found);
        if (!isfinite(point->trained[adapter].loss + point->riding[adapter].loss))
            found->losses[adapter * SEARCH_TRIALS + TRIAL_WHOLE] = NAN;
    }
    if (ranks_count() == 1)
        return STATUS_OK;
    AUTO_GATHERED struct gathered all = {0};
    TRY(ranks_gather_equal((struct subject){"trials", point->step}, found, sizeof *found, &all));
    *found = *(const struct trial_losses *)all.parts[0];
    for (size_t rank = 1; rank < ranks_count(); rank++)
        for (size_t i = 0; i < VIEW_LIMIT; i++)
            found->losses[i] += ((const struct trial_losses *)all.parts[rank])->losses[i];
    return STATUS_OK;
}

/* As with a step, the tracer hears of a revision before it is saved. */
int trials_judge(const struct trials *trials, struct engine *engine)
{
    struct resume_point *point = &engine->resume_point;
    struct bus *optim = &engine->exchange.optim;
    if (!trials->any || point->has_passed)
        return STATUS_OK;
    struct trial_losses found;
    TRY(pool_losses(trials, engine, &found));
    Lazylora__Trials results = LAZYLORA__TRIALS__INIT;
    results.step = (uint32_t)point->step - 1;
    results.n_losses = results.n_errors = engine->job->adapter_count * SEARCH_TRIALS;
    results.losses = found.losses;
    results.errors = found.errors;
    AUTO_MESSAGE message_t *reply = NULL;
    TRY(bus_ask(optim, MESSAGE(JUDGE, .judge = &results), BODY(RULINGS), &reply));
    point->has_passed = !reply->rulings->n_revisions;
    if (point->has_passed)
        return STATUS_OK;
    for (size_t i = 0; i < reply->rulings->n_revisions; i++)
        TRY(bus_send(&engine->stage->tracer,
                     EVENT(REVISION, .revision = reply->rulings->revisions[i])));
    TRY(announce_flush(engine->stage));
    TRY(bus_send(optim, SIGNAL(REVISE, revise)));
    return STATUS_REVISED;
}

int trials_recall(const struct trials *trials, struct engine *engine)
{
    struct resume_point *point = &engine->resume_point;
    if (!trials->any || ranks_count() == 1)
        return STATUS_OK;
    AUTO_GATHERED struct gathered all = {0};
    TRY(ranks_gather_equal((struct subject){"passed", point->step}, &point->has_passed,
                           sizeof point->has_passed, &all));
    for (size_t rank = 0; rank < ranks_count(); rank++)
        point->has_passed |= *(const uint8_t *)all.parts[rank];
    return STATUS_OK;
}
