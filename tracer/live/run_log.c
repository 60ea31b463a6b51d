#include "tracer/live/run_log.h"

#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"
#include "tracer/run/results.h"

int run_log_open(struct run_log *log, const struct job *job)
{
    *log = (struct run_log){.job = job};
    if (job_fills_cache(job))
        TRY(journal_open(&log->timeline, job->folder, RUN_FILL_LOG, SIZE_MAX));
    if (job->keeps_work)
        TRY(journal_open(&log->timeline, job->scratch, RUN_TIMELINE_LOG, SIZE_MAX));
    return journal_open(&log->notices, job->keeps_work ? job->scratch : job->folder,
                        RUN_NOTICES_LOG, SIZE_MAX);
}

static void note_evaluation(json_t *line, uint64_t end, void *context)
{
    (void)end;
    struct run_log *log = context;
    if (field_size(line, "adapter") < log->job->adapter_count)
        log->next_evaluation[field_size(line, "adapter")] = field_size(line, "step") + 1;
}

/* A filling that was killed as it ended does not run again, and has left its log unsynced. */
static int settle_fill_log(const struct job *job)
{
    AUTO_FREE char *path = run_path(job->folder, RUN_FILL_LOG);
    struct journal fill = {0};
    const int status =
        file_exists(path) ? journal_open(&fill, job->folder, RUN_FILL_LOG, SIZE_MAX) : STATUS_OK;
    journal_close(&fill);
    return status;
}

static int start(struct run_log *log, size_t steps_done)
{
    const struct job *job = log->job;
    run_log_close(log);
    TRY(run_log_open(log, job));
    TRY(settle_fill_log(job));
    log->started = true;
    for (size_t i = 0; i < job->adapter_count; i++) {
        AUTO_FREE char *folder = job_adapter_home(job, i);
        TRY(journal_open(&log->metrics[i], folder, RUN_METRICS, steps_done));
        log->next_step[i] = steps_done + 1;
    }
    TRY(journal_open(&log->gradients, job->folder, RUN_GRADIENTS_LOG, steps_done));
    /* The next step may go on from its last finished layer. */
    TRY(journal_open(&log->timeline, job->folder, RUN_TIMELINE_LOG, steps_done + 1));
    TRY(journal_open(&log->evaluations, job->folder, RUN_HELD_OUT, steps_done));
    for (size_t i = 0; i < job->adapter_count; i++)
        TRY(board_rewrite(&log->boards[i], job, i));
    return journal_visit(job->folder, RUN_HELD_OUT, note_evaluation, log);
}

/* Takes over `line`. */
static int append_figures(struct run_log *log, enum run_part part, size_t adapter, json_t *line)
{
    json_auto_t *figures = json_incref(line);
    TRY(journal_append(part == RUN_METRICS ? &log->metrics[adapter] : &log->evaluations, line));
    return board_add(&log->boards[adapter], part, figures);
}

static json_t *timed_line(const ProtobufCMessage *body, double time)
{
    json_t *line = fields_to_json(body);
    field_set_real(line, "time", time);
    return line;
}

static int write_step(struct run_log *log, const event_t *event, uint64_t peak_memory_bytes)
{
    const Lazylora__StepDone *done = event->step;
    if (done->step != log->next_step[done->adapter]++)
        return FAIL("compute reported step %u out of turn", done->step);
    json_t *line = fields_to_json(&done->base);
    json_t *norms = json_pack("{s:I, s:I, s:O}", "step", (json_int_t)done->step, "adapter",
                              (json_int_t)done->adapter, "layer_grad_norms",
                              json_object_get(line, "layer_grad_norms"));
    json_object_del(line, "adapter");
    json_object_del(line, "layer_grad_norms");
    field_set_size(line, "peak_memory_bytes", peak_memory_bytes);
    field_set_real(line, "time", event->time);
    const int status = journal_append(&log->gradients, norms);
    return append_figures(log, RUN_METRICS, done->adapter, line) || status ? STATUS_FAILED
                                                                           : STATUS_OK;
}

static void name_files(const struct job *job, const Lazylora__Evaluation *evaluation, json_t *line)
{
    json_object_del(line, "file_losses");
    json_object_del(line, "file_top1");
    json_auto_t *files = json_object();
    for (size_t i = 0; i < evaluation->n_file_losses; i++) {
        json_t *figures = json_object();
        field_set_real(figures, "loss", evaluation->file_losses[i]);
        field_set_real(figures, "top1", evaluation->file_top1[i]);
        json_object_set_new(files, held_out_file_name(job, i), figures);
    }
    if (json_object_size(files))
        json_object_set(line, "files", files);
}

/* A resumed run measures again what it may already have written. */
static int write_evaluation(struct run_log *log, const event_t *event)
{
    const Lazylora__Evaluation *evaluation = event->evaluation;
    if (evaluation->step < log->next_evaluation[evaluation->adapter])
        return STATUS_OK;
    log->next_evaluation[evaluation->adapter] = (size_t)evaluation->step + 1;
    json_t *line = timed_line(&evaluation->base, event->time);
    name_files(log->job, evaluation, line);
    const char *name = log->job->adapters[evaluation->adapter].name;
    if (name)
        json_object_set_new(line, "name", json_string(name));
    return append_figures(log, RUN_HELD_OUT, evaluation->adapter, line);
}

static int write_notice(struct run_log *log, const event_t *event)
{
    json_t *line = timed_line(&event->notice->base, event->time);
    field_set_size(line, "step", log->next_step[0]);
    return journal_append(&log->notices, line);
}

/* The step's line comes to give the rate that its update has in the end. */
static int write_revision(struct run_log *log, const event_t *event)
{
    const Lazylora__Revision *revision = event->revision;
    AUTO_FREE char *text = revision_describe(revision, log->job);
    AUTO_FREE char *folder = job_adapter_home(log->job, revision->adapter);
    json_auto_t *fields = json_object();
    field_set_real(fields, "lr", revision->lr);
    field_set_size(fields, "revisions", revision->revisions);
    TRY(journal_amend(&log->metrics[revision->adapter], folder, RUN_METRICS, revision->step,
                      fields));
    TRY(board_rewrite(&log->boards[revision->adapter], log->job, revision->adapter));
    if (!revision->jumped)
        return STATUS_OK;
    Lazylora__Notice notice = LAZYLORA__NOTICE__INIT;
    notice.kind = LAZYLORA__NOTICE_KIND__NOTICE_WARNING;
    notice.text = text;
    return write_notice(log, &(event_t){.time = event->time, .notice = &notice});
}

int run_log_take(struct run_log *log, const event_t *event, uint64_t peak_memory_bytes)
{
    const Lazylora__Event__BodyCase kind = event->body_case;
    if (kind == KIND(STARTED) && !job_trains(log->job))
        log->started = true;
    else if (kind == KIND(STARTED))
        return start(log, event->started->steps_done);
    if (kind == KIND(NOTICE))
        return write_notice(log, event);
    if (kind != KIND(LAYER) && kind != KIND(STEP) && kind != KIND(EVALUATION) &&
        kind != KIND(REVISION))
        return STATUS_OK;
    if (!log->started)
        return FAIL("compute sent a '%s' event before it had started", event_kind_name(kind));
    if (kind == KIND(LAYER))
        return journal_append(&log->timeline, timed_line(&event->layer->base, event->time));
    if (kind == KIND(REVISION))
        return write_revision(log, event);
    return kind == KIND(STEP) ? write_step(log, event, peak_memory_bytes)
                              : write_evaluation(log, event);
}

int run_log_sync(struct run_log *log)
{
    for (size_t i = 0; i < COUNT_OF(log->metrics); i++)
        TRY(journal_sync(&log->metrics[i]));
    return journal_sync(&log->evaluations);
}

int run_log_finish(struct run_log *log)
{
    for (size_t i = 0; i < COUNT_OF(log->boards); i++)
        TRY(board_sync(&log->boards[i]));
    TRY(journal_sync(&log->gradients));
    TRY(journal_sync(&log->timeline));
    TRY(journal_sync(&log->notices));
    return run_log_sync(log);
}

void run_log_close(struct run_log *log)
{
    for (size_t i = 0; i < COUNT_OF(log->metrics); i++) {
        journal_close(&log->metrics[i]);
        board_close(&log->boards[i]);
    }
    journal_close(&log->evaluations);
    journal_close(&log->gradients);
    journal_close(&log->timeline);
    journal_close(&log->notices);
}
