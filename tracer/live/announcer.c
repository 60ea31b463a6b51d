#include "tracer/live/announcer.h"

#include "proto/cluster/ranks.h"
#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/output.h"
#include "proto/util/quantity.h"
#include "tracer/run/results.h"

#include <stdio.h>
#include <unistd.h>

struct announcer announcer_start(const struct position *position)
{
    const struct job *job = position->job;
    return (struct announcer){position,
                              progress_start(job_kind_name(job->kind)),
                              {job->settings.notify, .folder = job->folder}};
}

/* "NAME: " for a variant, and otherwise nothing. The caller frees. */
static char *variant_label(const struct job *job, size_t adapter)
{
    const char *name = job->adapters[adapter].name;
    return text_printf("%s%s", name ? name : "", name ? ": " : "");
}

/* From its second sweep on, generate writes text where the bar would be drawn. */
static bool text_is_streaming(const struct announcer *announcer)
{
    const struct job *job = announcer->position->job;
    return job->settings.converses || (job->kind == JOB_GENERATE && announcer->position->step > 1 &&
                                       !job->settings.json && !job->settings.compare);
}

static void show_position(struct announcer *announcer)
{
    if (text_is_streaming(announcer))
        return;
    AUTO_FREE char *detail = position_describe(announcer->position);
    progress_update(&announcer->progress, position_fraction(announcer->position), detail);
}

/* The caller frees. */
static char *rewards_after(const Lazylora__Preferences *means)
{
    AUTO_FREE char *text = means ? rewards_describe(means->reward_chosen, means->reward_rejected,
                                                    means->reward_accuracy)
                                 : NULL;
    return text_printf("%s%s", text ? "; " : "", text ? text : "");
}

static void announce_step(struct announcer *announcer, const Lazylora__StepDone *done)
{
    AUTO_FREE char *label = variant_label(announcer->position->job, done->adapter);
    AUTO_FREE char *rewards = rewards_after(done->preferences);
    AUTO_FREE char *text =
        text_printf("%sstep %u/%zu, loss %.4f, gradient norm %.3g, %s%s", label, done->step,
                    announcer->position->steps, done->loss, done->grad_norm,
                    quantity_seconds(done->seconds).text, rewards);
    if (!announcer->progress.on_terminal)
        fprintf(stderr, "%s\n", text);
    notifier_tell(&announcer->notifier, "step", text);
}

static void announce_evaluation(struct announcer *announcer, const Lazylora__Evaluation *evaluation)
{
    AUTO_FREE char *label = variant_label(announcer->position->job, evaluation->adapter);
    progress_clear(&announcer->progress);
    AUTO_FREE char *rewards = rewards_after(evaluation->preferences);
    fprintf(stderr, "%sheld-out loss at step %u: %.4f%s\n", label, evaluation->step,
            evaluation->loss, rewards);
    for (size_t i = 0; i < evaluation->n_file_losses; i++)
        output_printf(stderr, "  %s: %.4f\n", held_out_file_name(announcer->position->job, i),
                      evaluation->file_losses[i]);
}

static void announce_notice(struct announcer *announcer, const Lazylora__Notice *notice)
{
    progress_clear(&announcer->progress);
    warning("%s", notice->text);
    notifier_tell(&announcer->notifier, notice_kind_name(notice->kind), notice->text);
}

static void announce_revision(struct announcer *announcer, const Lazylora__Revision *revision)
{
    AUTO_FREE char *text = revision_describe(revision, announcer->position->job);
    progress_clear(&announcer->progress);
    if (revision->jumped)
        warning("%s", text);
    else
        fprintf(stderr, "%s\n", text);
    notifier_tell(&announcer->notifier, revision->jumped ? "warning" : "step", text);
}

void announcer_take(struct announcer *announcer, const event_t *event)
{
    if (ranks_own() && event->body_case != KIND(NOTICE)) /* rank 0 speaks for the run */
        return;
    if (event->body_case == KIND(LAYER) ||
        (event->body_case == KIND(SWEEP) && !event->sweep->resumed))
        show_position(announcer);
    else if (event->body_case == KIND(STEP))
        announce_step(announcer, event->step);
    else if (event->body_case == KIND(EVALUATION))
        announce_evaluation(announcer, event->evaluation);
    else if (event->body_case == KIND(REVISION))
        announce_revision(announcer, event->revision);
    else if (event->body_case == KIND(NOTICE))
        announce_notice(announcer, event->notice);
}

/* Writes past stdio, whose error flag would fail a finished run whose terminal has closed. */
int announcer_summarise(struct announcer *announcer)
{
    const struct job *job = announcer->position->job;
    const bool as_json = job->settings.json;
    json_auto_t *results = NULL;
    TRY(results_load(job, &results));
    for (size_t i = 0; !ranks_own() && i < job->adapter_count; i++) {
        json_t *result = json_array_get(results, i);
        json_object_del(result, "recent_losses");
        AUTO_FREE char *label = variant_label(job, i);
        AUTO_FREE char *outcome = result_describe(result);
        AUTO_FREE char *text = text_printf("%s%s", label, outcome);
        output_make_printable(text);
        AUTO_FREE char *json = json_dumps(result, JSON_REAL_PRECISION(15));
        AUTO_FREE char *folder = job_adapter_home(job, i);
        output_make_printable(folder);
        if (as_json)
            dprintf(STDOUT_FILENO, "%s\n", json);
        else
            dprintf(STDOUT_FILENO, "%s\nadapter: %s/adapter\n", text, folder);
        if (as_json && field_text(result, "setback"))
            warning("%sthe run ended %s", label, field_text(result, "setback"));
        notifier_tell(&announcer->notifier, "finished", text);
    }
    return STATUS_OK;
}
