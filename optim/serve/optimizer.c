#include "optim/serve/optimizer.h"

#include "optim/cluster/all_reduce.h"
#include "optim/cluster/resync.h"
#include "optim/serve/update.h"
#include "optim/store/best.h"
#include "optim/store/history.h"
#include "optim/store/publish.h"
#include "proto/cluster/ranks.h"
#include "proto/util/alloc.h"
#include "proto/util/folders.h"

#include <sys/stat.h>

enum { CHECKPOINT_TRIES = 3, REVISION_LIMIT = 8 };

static int write_step(struct optimizer *optimizer, const char *step_folder, size_t step)
{
    for (size_t i = 0; i < optimizer->job->adapter_count; i++)
        TRY(adapter_state_write_step(&optimizer->states[i], step_folder, step));
    return optimizer->states->name ? folder_sync(step_folder) : STATUS_OK;
}

static int open_step(struct optimizer *optimizer, size_t step, bool verify)
{
    for (size_t i = 0; i < optimizer->job->adapter_count; i++)
        TRY(adapter_state_open_step(&optimizer->states[i], step, verify));
    optimizer->steps_done = step;
    optimizer->measured = optimizer->must_revise = false;
    return STATUS_OK;
}

/* Every adapter's checkpoint appears at once, by one rename. */
static int save_step(struct optimizer *optimizer, size_t step)
{
    const char *run = optimizer->job->folder;
    AUTO_FREE char *path = run_checkpoint_path(run, step);
    AUTO_FREE char *partial_path = history_partial_path(run, step);
    TRY(history_remove(run, step));
    TRY(path_put_in_place(partial_path, path, write_step(optimizer, partial_path, step)));
    return stop_if_damaged(open_step(optimizer, step, false));
}

static bool met_newer_format(const struct optimizer *optimizer)
{
    for (size_t i = 0; i < optimizer->job->adapter_count; i++)
        if (optimizer->states[i].current.too_new)
            return true;
    return false;
}

/* One bad read does not make a checkpoint damaged. */
static int open_verified(struct optimizer *optimizer, size_t step)
{
    int status = open_step(optimizer, step, true);
    for (unsigned tries = 1; status != STATUS_OK && tries < CHECKPOINT_TRIES; tries++)
        status = open_step(optimizer, step, true);
    return status;
}

static int check_nothing_is_trained(const struct adapter_state *state)
{
    AUTO_FREE char *model = run_file_path(state->home, RUN_ADAPTER, ADAPTER_MODEL_NAME);
    AUTO_FREE char *metrics = run_path(state->home, RUN_METRICS);
    const char *run = state->job->folder;
    if (file_exists(model))
        return REFUSE("%s has trained, but %s/checkpoints has no step to go on from; put that "
                      "folder back, or start a new run from the adapter: --adapter %s/adapter with "
                      "another --run",
                      run, run, state->home);
    struct stat facts;
    if (stat(metrics, &facts) == 0 && facts.st_size)
        return REFUSE("%s has trained, but %s/checkpoints has no step to go on from; put that "
                      "folder back, or give another --run",
                      run, run);
    return STATUS_OK;
}

static int recover(struct optimizer *optimizer)
{
    AUTO_FREE size_t *steps = NULL;
    const size_t count = history_list(optimizer->job->folder, &steps);
    for (size_t i = 0; !count && i < optimizer->job->adapter_count; i++)
        TRY(check_nothing_is_trained(&optimizer->states[i]));
    TRY(history_prepare(optimizer->job->folder));
    for (size_t i = 0; i < count; i++) {
        const int status = open_verified(optimizer, steps[i]);
        if (status == STATUS_OK || met_newer_format(optimizer))
            return status;
        /* The fault may be the disk's, and pass. Beginning again would replace the adapter. */
        if (i + 1 == count && steps[0] > 1)
            return FAIL("no checkpoint in %s/checkpoints is sound: %s. Check that disk and resume; "
                        "or start a new run from its adapter",
                        optimizer->job->folder, error_message());
        AUTO_FREE char *path = run_checkpoint_path(optimizer->job->folder, steps[i]);
        AUTO_FREE char *text = text_printf("the checkpoint %s is damaged, so the run goes back to "
                                           "step %zu: %s",
                                           path, i + 1 < count ? steps[i + 1] : 0, error_message());
        TRY(optimizer->warnings.warn(optimizer->warnings.context, text));
    }
    return save_step(optimizer, 0);
}

static int prune(const struct optimizer *optimizer)
{
    const struct settings *settings = &optimizer->job->settings;
    return history_prune(optimizer->job->folder, optimizer->steps_done,
                         size_max(1, settings->save_every), settings->keep,
                         job_keeps_start(optimizer->job));
}

static int repair_copies(const struct optimizer *optimizer, struct adapter_state *state)
{
    TRY(best_repair(&state->current, state->home));
    AUTO_FREE char *kept = NULL;
    TRY(publish_repair(&state->current, state->home, &kept));
    if (!kept)
        return STATUS_OK;
    AUTO_FREE char *text = text_printf("the run goes on from step %zu, which its adapter/ did not "
                                       "hold; that adapter is kept as %s",
                                       optimizer->steps_done, kept);
    return optimizer->warnings.warn(optimizer->warnings.context, text);
}

static int open_references(struct optimizer *optimizer)
{
    for (size_t i = 0; i < optimizer->job->adapter_count; i++)
        if (job_has_reference_adapter(optimizer->job, i))
            TRY(adapter_state_open_start(&optimizer->states[i]));
    return STATUS_OK;
}

int optimizer_open(struct optimizer *optimizer, const struct job *job,
                   const struct update_rule *rule, struct warning_sink warnings)
{
    *optimizer = (struct optimizer){job, rule, .warnings = warnings};
    optimizer->states = allocate(job->adapter_count, sizeof *optimizer->states);
    for (size_t i = 0; i < job->adapter_count; i++)
        adapter_state_init(&optimizer->states[i], job, i, rule);
    if (!job_trains(job)) {
        for (size_t i = 0; i < job->adapter_count; i++)
            TRY(adapter_state_open_source(&optimizer->states[i]));
        return open_references(optimizer);
    }
    if (!job->adapter_count)
        return REFUSE("%s/run.json has no adapter to train; run lazylora-adapt first", job->folder);
    TRY(recover(optimizer));
    TRY(prune(optimizer));
    for (size_t i = 0; i < job->adapter_count; i++)
        TRY(repair_copies(optimizer, &optimizer->states[i]));
    return open_references(optimizer);
}

int optimizer_join_ranks(struct optimizer *optimizer)
{
    if (ranks_count() == 1 || !job_trains(optimizer->job))
        return STATUS_OK;
    struct resync resync;
    TRY(resync_with_ranks(optimizer->job, optimizer->steps_done, &resync));
    if (!resync.receives)
        return STATUS_OK;
    const struct optimizer old = *optimizer;
    optimizer_close(optimizer);
    TRY(optimizer_open(optimizer, old.job, old.rule, old.warnings));
    if (optimizer->steps_done != resync.step)
        return FAIL(
            "the checkpoint from rank %zu was damaged on its way; run the same command again",
            resync.source);
    AUTO_FREE char *text =
        text_printf("rank %zu was at step %zu, and has taken step %zu from rank %zu", ranks_own(),
                    old.steps_done, resync.step, resync.source);
    return old.warnings.warn(old.warnings.context, text);
}

void optimizer_close(struct optimizer *optimizer)
{
    for (size_t i = 0; optimizer->states && i < optimizer->job->adapter_count; i++)
        adapter_state_close(&optimizer->states[i]);
    free(optimizer->states);
    *optimizer = (struct optimizer){0};
}

static struct gradients *stored_gradients(struct adapter_state *state)
{
    return ranks_count() > 1 ? &state->own : &state->gradients;
}

int optimizer_store_gradient(struct optimizer *optimizer, size_t adapter, size_t layer, size_t part,
                             const float *values)
{
    struct adapter_state *state = &optimizer->states[adapter];
    optimizer->measured = false;
    const int status =
        gradients_store(stored_gradients(state), optimizer->steps_done + 1, layer, part, values);
    if (status != STATUS_OK && state->name)
        error_set("variant %s: %s", state->name, error_message());
    return status;
}

int optimizer_sync_gradients(struct optimizer *optimizer)
{
    for (size_t i = 0; i < optimizer->job->adapter_count; i++)
        TRY(gradients_sync(stored_gradients(&optimizer->states[i])));
    return STATUS_OK;
}

static int measure_each(struct optimizer *optimizer, bool summed, double *layer_norms)
{
    for (size_t i = 0; i < optimizer->job->adapter_count; i++) {
        struct adapter_state *state = &optimizer->states[i];
        TRY(gradients_measure(
            summed ? &state->gradients : stored_gradients(state), optimizer->steps_done + 1,
            layer_norms + i * optimizer->job->shape.layers, &state->gradient_norm));
    }
    return STATUS_OK;
}

static int add_ranks(struct optimizer *optimizer, bool without_rows, double *layer_norms)
{
    for (size_t i = 0; i < optimizer->job->adapter_count; i++) {
        struct adapter_state *state = &optimizer->states[i];
        TRY(gradients_all_reduce(without_rows ? NULL : &state->own, &state->gradients,
                                 optimizer->steps_done + 1));
    }
    return stop_if_damaged(measure_each(optimizer, true, layer_norms));
}

int optimizer_measure(struct optimizer *optimizer, bool without_rows, double *layer_norms)
{
    optimizer->measured = false;
    const bool alone = ranks_count() == 1;
    if ((alone || !without_rows) && measure_each(optimizer, false, layer_norms) != STATUS_OK) {
        AUTO_FREE char *text = text_printf("%s; the step will be redone", error_message());
        return optimizer->warnings.warn(optimizer->warnings.context, text);
    }
    if (!alone)
        TRY(add_ranks(optimizer, without_rows, layer_norms));
    for (size_t i = 0; i < optimizer->job->adapter_count; i++)
        TRY(update_measure_excess(&optimizer->states[i]));
    optimizer->measured = true;
    return STATUS_OK;
}

static int publish_each(struct optimizer *optimizer)
{
    for (size_t i = 0; i < optimizer->job->adapter_count; i++)
        TRY(publish_newest(&optimizer->states[i].current, optimizer->states[i].home));
    return STATUS_OK;
}

int optimizer_apply(struct optimizer *optimizer)
{
    TRY(save_step(optimizer, optimizer->steps_done + 1));
    TRY(publish_each(optimizer));
    return prune(optimizer);
}

size_t optimizer_trials(const struct optimizer *optimizer, size_t adapter)
{
    size_t most = 0;
    for (size_t i = 0; i < optimizer->job->adapter_count; i++)
        most = size_max(most, pace_trials(&optimizer->states[i].current.pace));
    return pace_trials(&optimizer->states[adapter].current.pace) == most ? most : 0;
}

int optimizer_judge(struct optimizer *optimizer, const struct trial_loss *results)
{
    optimizer->must_revise = false;
    for (size_t i = 0; i < optimizer->job->adapter_count; i++) {
        struct adapter_state *state = &optimizer->states[i];
        state->ruling = optimizer_trials(optimizer, i)
                            ? pace_judge(&state->current.pace, results + i * SEARCH_TRIALS)
                            : (struct ruling){RULING_STANDS, .length = 1};
        optimizer->must_revise |= state->ruling.kind != RULING_STANDS;
        if (state->ruling.kind == RULING_JUMPED && state->current.pace.revision >= REVISION_LIMIT)
            return FAIL("no length of step %zu's update gives a sound loss; verify the model with "
                        "'lazylora check --deep'",
                        optimizer->steps_done);
    }
    return STATUS_OK;
}

/* The old checkpoint stays until the new one is whole. A kill between the two costs the step. */
int optimizer_revise(struct optimizer *optimizer)
{
    const size_t step = optimizer->steps_done;
    AUTO_FREE char *path = run_checkpoint_path(optimizer->job->folder, step);
    AUTO_FREE char *partial_path = history_partial_path(optimizer->job->folder, step);
    const int status = write_step(optimizer, partial_path, step);
    TRY(path_put_in_place(partial_path, path, status == STATUS_OK ? folder_remove(path) : status));
    TRY(stop_if_damaged(open_step(optimizer, step, false)));
    return publish_each(optimizer);
}
