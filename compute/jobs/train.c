/* A step is one sweep of every adapter's batch. When held-out loss is due, its rows ride along in
   the forward; those that do not fit go first, in sweeps of their own. The step after the last
   has held-out rows only. Where steps are measured, the last update's trials ride in the step's
   last sweep, and if that update is revised the step begins again. */
#include "compute/jobs/ending.h"
#include "compute/jobs/held_out.h"
#include "compute/jobs/jobs.h"
#include "compute/jobs/portion.h"
#include "compute/jobs/preferences.h"
#include "compute/jobs/trial.h"
#include "compute/peers/announce.h"
#include "compute/peers/intake.h"
#include "compute/sweep/aids.h"
#include "compute/sweep/sweep.h"
#include "proto/util/alloc.h"

#include <math.h>

enum { REDO_LIMIT = 3, STATUS_STALLED = STATUS_REVISED + 1 };

struct training {
    struct engine *engine;
    size_t steps, adapters;
    struct held_out held_out;
    size_t next_row;      /* of that: where the sweep after this one begins */
    size_t reported_step; /* whose held-out loss has been */
    struct shares shares;
    struct trials trials;
    bool is_last_sweep; /* of its step */
};

static bool evaluates_before(const struct training *self, size_t step)
{
    const size_t every = job_measures_every(self->engine->job);
    return self->held_out.exists &&
           (step == 1 || step > self->steps || (every && (step - 1) % every == 0));
}

static int add_trained_rows(struct training *self)
{
    struct engine *engine = self->engine;
    for (size_t adapter = 0; adapter < self->adapters; adapter++) {
        const struct job_adapter *record = &engine->job->adapters[adapter];
        if (engine->resume_point.step > record->steps)
            continue;
        const struct row_request request = {.dataset = record->dataset,
                                            .seed = record->seed,
                                            .step = engine->resume_point.step,
                                            .max_tokens = engine->layout.batch_tokens};
        AUTO_MESSAGE message_t *rows = NULL;
        TRY(intake_request(&engine->reader, &engine->shape, request, &rows));
        portion_add_rows(&engine->batch, rows, adapter, &self->shares);
    }
    batch_train_all(&engine->batch);
    return STATUS_OK;
}

/* Fills the batch for the sweep that the resume point stands at. */
static int fill_batch(struct training *self)
{
    struct engine *engine = self->engine;
    const struct resume_point *point = &engine->resume_point;
    const size_t room = engine->layout.sweep_tokens / self->adapters / job_loss_copies(engine->job);
    AUTO_MESSAGE message_t *riders = NULL;
    self->next_row = self->held_out.rows;
    const bool trains = point->step <= self->steps && !self->trials.searching;
    self->is_last_sweep = true;
    if (!self->trials.searching && evaluates_before(self, point->step) &&
        point->held_out_row < self->held_out.rows) {
        const struct row_request request = {.dataset = self->held_out.dataset,
                                            .first_row =
                                                self->held_out.first_row + point->held_out_row,
                                            .max_tokens = room};
        TRY(intake_request(&engine->reader, &engine->shape, request, &riders));
        if (!riders->batch->n_rows)
            return bus_reject(&engine->reader, riders);
        portion_trim_rows(riders, self->held_out.rows - point->held_out_row);
        self->next_row = point->held_out_row + riders->batch->n_rows;
        const size_t taken = trials_room(&self->trials, engine) +
                             (trains ? engine->layout.trained_tokens / self->adapters : 0);
        self->is_last_sweep =
            self->next_row == self->held_out.rows && riders->batch->n_ids + taken <= room;
    }
    batch_free(&engine->batch);
    if (trains && self->is_last_sweep)
        TRY(add_trained_rows(self));
    for (size_t adapter = 0; riders && adapter < self->adapters; adapter++)
        intake_add_rows(&engine->batch, riders, (int)adapter);
    if (self->is_last_sweep)
        TRY(trials_add_probes(&self->trials, engine));
    aids_add(engine, point->step == 1);
    return STATUS_OK;
}

/* Tells the sweep which trials to fetch, and under which a row may give no number. */
static void admit_trials(struct training *self)
{
    struct engine *engine = self->engine;
    memset(engine->on_trial, 0, sizeof engine->on_trial);
    for (size_t adapter = 0; adapter < self->adapters; adapter++) {
        const size_t count = self->trials.counts[adapter];
        engine->exchange.trials[adapter] = self->is_last_sweep && !ranks_own() ? count : 0;
        for (size_t trial = 0; !engine->resume_point.has_passed && trial < count; trial++)
            engine->on_trial[exchange_view(&engine->exchange, adapter, trial)] =
                trial != TRIAL_UNDONE;
    }
}

/* Once nothing can change what the step's sweeps have found. */
static int conclude_sweeps(struct training *self)
{
    struct resume_point *point = &self->engine->resume_point;
    const size_t revision = point->revision;
    TRY(portion_pool_totals(point));
    if (!evaluates_before(self, point->step) || self->reported_step == point->step)
        return STATUS_OK;
    TRY(held_out_report(&self->held_out, self->engine, revision));
    self->reported_step = point->step;
    bool has_stalled = false;
    if (point->step <= self->steps)
        TRY(ending_check_patience(self->engine, point->step - 1, &has_stalled));
    return has_stalled ? STATUS_STALLED : STATUS_OK;
}

static int judge(void *context)
{
    struct training *self = context;
    TRY(aids_keep(self->engine));
    if (self->is_last_sweep)
        TRY(trials_judge(&self->trials, self->engine));
    admit_trials(self);
    if (self->trials.searching || !evaluates_before(self, self->engine->resume_point.step))
        return STATUS_OK;
    TRY(held_out_note_sweep(&self->held_out, self->engine, self->next_row));
    /* A run that is to end here is spared the backward. Ranks meet only after theirs. */
    const bool may_end = self->engine->job->settings.patience && ranks_count() == 1;
    return may_end && self->is_last_sweep ? conclude_sweeps(self) : STATUS_OK;
}

/* On all ranks. */
static size_t trained_tokens(const struct batch *batch, size_t adapter)
{
    size_t tokens = batch->elsewhere[adapter].tokens;
    for (size_t i = 0; i < batch->trained_count; i++)
        tokens += batch->sequences[i].adapter == (int)adapter ? batch->sequences[i].count : 0;
    return tokens;
}

static int report_step(const struct training *self, const Lazylora__Measured *measured,
                       size_t adapter)
{
    const struct engine *engine = self->engine;
    const struct resume_point *point = &engine->resume_point;
    Lazylora__StepDone done = LAZYLORA__STEP_DONE__INIT;
    done.step = (uint32_t)point->step;
    done.adapter = (uint32_t)adapter;
    done.loss = point->trained[adapter].loss / (double)point->trained[adapter].labels;
    const struct tally *tally = &point->trained_preferences[adapter];
    Lazylora__Preferences means = preferences_of(
        tally, loss_named(engine->job->datasets[engine->job->adapters[adapter].dataset].loss));
    if (tally->examples > 0) {
        done.loss = tally_loss(tally);
        done.preferences = &means;
    }
    done.grad_norm = measured->grad_norms[adapter];
    done.lr = measured->lrs[adapter];
    done.tokens = trained_tokens(&engine->batch, adapter);
    done.label_tokens = point->trained[adapter].labels;
    done.seconds = point->forward_seconds + point->backward_seconds;
    done.forward_seconds = point->forward_seconds;
    done.backward_seconds = point->backward_seconds;
    done.bytes_read = point->bytes_read;
    done.read_retries = point->retries;
    done.scratch_bytes_written = point->scratch_bytes;
    done.disk_busy = fmin(1, point->disk_seconds / done.seconds);
    done.compute_busy = fmax(0, 1 - point->wait_seconds / done.seconds);
    done.n_layer_grad_norms = engine->shape.layers;
    done.layer_grad_norms = measured->layer_norms + adapter * engine->shape.layers;
    return bus_send(&engine->stage->tracer, EVENT(STEP, .step = &done));
}

/* The metrics line is written before the update is saved. After a crash between the two, the
   tracer drops the line again, so that there is always exactly one. */
static int update(struct training *self)
{
    struct engine *engine = self->engine;
    struct bus *optim = &engine->exchange.optim;
    Lazylora__StepNumber number = LAZYLORA__STEP_NUMBER__INIT;
    number.step = (uint32_t)engine->resume_point.step;
    number.without_rows = !engine->batch.trained_count;
    uint64_t tokens[ADAPTER_LIMIT];
    for (number.tokens = tokens; number.n_tokens < self->adapters; number.n_tokens++)
        tokens[number.n_tokens] = trained_tokens(&engine->batch, number.n_tokens);
    AUTO_MESSAGE message_t *reply = NULL;
    TRY(bus_ask(optim, MESSAGE(MEASURE, .measure = &number), BODY(MEASURED), &reply));
    const Lazylora__Measured *measured = reply->measured;
    if (!measured->complete) {
        error_set("a gradient in %s is damaged", engine->job->scratch);
        return STATUS_SCRATCH_LOST;
    }
    if (measured->n_grad_norms != self->adapters || measured->n_lrs != self->adapters ||
        measured->n_layer_norms != self->adapters * engine->shape.layers)
        return bus_reject(optim, reply);
    TRY(conclude_sweeps(self));
    for (size_t adapter = 0; adapter < self->adapters; adapter++)
        if (engine->resume_point.trained[adapter].labels) /* none, once a variant has ended */
            TRY(report_step(self, measured, adapter));
    TRY(announce_flush(engine->stage));
    return bus_send(optim, MESSAGE(APPLY, .apply = &number));
}

/* Goes on from wherever the resume point stands. */
static int run_step(struct training *self)
{
    struct engine *engine = self->engine;
    const size_t step = engine->resume_point.step;
    for (;; engine->resume_point.held_out_row = self->next_row, engine->resume_point.position = 0) {
        TRY(fill_batch(self));
        admit_trials(self);
        engine->another_follows =
            step < self->steps || !self->is_last_sweep || self->trials.searching ||
            (step == self->steps && (self->held_out.rows || engine->layout.probe_tokens));
        TRY(engine->batch.count ? sweep_run(engine) : judge(self));
        if (self->is_last_sweep)
            break;
    }
    return step <= self->steps ? update(self) : conclude_sweeps(self);
}

/* Begins the step again if the last update is no longer the one that its sweeps had. What they cost
   stays in the step's metrics. */
static int follow_revision(struct training *self)
{
    struct resume_point *point = &self->engine->resume_point;
    if (!layout_measures_steps(&self->engine->layout))
        return STATUS_OK;
    TRY(trials_open(&self->trials, self->engine));
    if (point->revision == self->trials.revision)
        return STATUS_OK;
    point->revision = (uint16_t)self->trials.revision;
    point->held_out_row = point->position = point->has_passed = 0;
    memset(point->trained, 0, sizeof point->trained);
    memset(point->riding, 0, sizeof point->riding);
    memset(point->trained_preferences, 0, sizeof point->trained_preferences);
    memset(point->riding_preferences, 0, sizeof point->riding_preferences);
    return STATUS_OK;
}

static int run_step_until_sound(struct training *self)
{
    struct engine *engine = self->engine;
    struct resume_point *point = &engine->resume_point;
    for (int redone = 0;;) {
        const int status = run_step(self);
        if (status == STATUS_REVISED) {
            TRY(follow_revision(self));
            continue;
        }
        if (status != STATUS_SCRATCH_LOST)
            return status;
        if (redone++ == REDO_LIMIT)
            return FAIL("%s, yet again; that disk is failing, so resume with another --scratch",
                        error_message());
        TRY(NOTIFY(engine->stage, WARNING, "%s; redoing step %ju", error_message(),
                   (uintmax_t)point->step));
        *point = (struct resume_point){
            .step = point->step, .revision = point->revision, .has_passed = point->has_passed};
    }
}

int train_job(struct engine *engine)
{
    const struct job *job = engine->job;
    struct training self = {.engine = engine,
                            .steps = job->layout.steps,
                            .adapters = job->adapter_count,
                            .shares = shares_of_job(job)};
    if (self.shares.count != ranks_count())
        return REFUSE("%s/run.json is for %zu ranks; go on with 'lazylora resume'", job->folder,
                      self.shares.count);
    TRY(held_out_find(job, &self.shares, &self.held_out));
    size_t steps_done = 0;
    TRY(exchange_steps_done(&engine->exchange, &steps_done));
    if (!self.adapters || steps_done > self.steps)
        return REFUSE("%s/run.json does not fit the run's checkpoints; restore it", job->folder);
    TRY(announce_start(engine->stage, steps_done, self.steps));

    engine->resumable = true;
    engine->after_head = judge;
    engine->context = &self;
    resume_point_load(&engine->resume_point, &engine->scratch);
    for (size_t step = steps_done + 1; step <= self.steps + 1; step++) {
        if (engine->resume_point.step != step)
            engine->resume_point = (struct resume_point){.step = step};
        TRY(follow_revision(&self));
        if (step == steps_done + 1)
            TRY(trials_recall(&self.trials, engine));
        const int status = run_step_until_sound(&self);
        if (status != STATUS_OK)
            return status == STATUS_STALLED ? STATUS_OK : status;
        if (step < self.steps)
            TRY(ending_heed_stop(engine, step));
    }
    return STATUS_OK;
}
