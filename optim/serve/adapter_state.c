#include "optim/serve/adapter_state.h"

#include "optim/serve/update.h"
#include "optim/store/history.h"
#include "proto/util/alloc.h"

static char *folder_within(const char *step_folder, const struct adapter_state *state)
{
    return state->name ? text_printf("%s/%s", step_folder, state->name)
                       : text_printf("%s", step_folder);
}

const struct update_rule *update_rule_of(const struct job *job)
{
    return layout_measures_steps(&job->layout) ? &ORTHOGONAL : &ADAMW;
}

static struct size_list earlier_steps_of(const struct job *job, size_t adapter)
{
    const size_t count =
        size_min(job->extended_at.count, job->earlier_steps.count / job->adapter_count);
    AUTO_FREE size_t *steps = allocate(count, sizeof *steps);
    for (size_t i = 0; i < count; i++)
        steps[i] = job->earlier_steps.at[i * job->adapter_count + adapter];
    return intern_sizes(steps, count);
}

void adapter_state_init(struct adapter_state *state, const struct job *job, size_t index,
                        const struct update_rule *rule)
{
    const struct job_adapter *record = &job->adapters[index];
    state->job = job;
    state->record = record;
    state->rule = rule;
    state->adapter.shape = &job->shape;
    state->adapter.spec = job->adapters[index].spec;
    state->adapter.alpha = record->alpha;
    state->adapter.serving = record->serving;
    adapter_count_blocks(&state->adapter);
    state->hyper = (struct hyperparameters){
        .peak_lr = record->lr,
        .has_lr = record->has_lr,
        .weight_decay = record->weight_decay,
        .clip = record->clip,
        .warmup = record->warmup,
        .steps = record->steps,
        .extended_at = job->extended_at,
        .earlier_steps = earlier_steps_of(job, index),
    };
    state->name = job->adapters[index].name;
    state->home = job_adapter_home(job, index);
    gradients_init(&state->gradients, &state->adapter, job->scratch, index);
    AUTO_FREE char *own_scratch = run_path(job->scratch, SCRATCH_OWN_GRADIENTS);
    gradients_init(&state->own, &state->adapter, own_scratch, index);
}

void adapter_state_close(struct adapter_state *state)
{
    adapter_file_close(&state->source);
    checkpoint_close(&state->current);
    adapter_file_close(&state->start);
    gradients_free(&state->gradients);
    gradients_free(&state->own);
    free(state->home);
}

/* The file may have been replaced since the job was prepared. */
static int open_source(const struct adapter_state *state, struct adapter_file *file,
                       bool same_values)
{
    const char *folder = state->record->source;
    if (!folder)
        return REFUSE("run.json has an adapter with no source, in a job that does not train");
    TRY(adapter_file_open(file, folder, state->adapter.shape));
    bool same = adapter_specs_equal(&file->adapter.spec, &state->adapter.spec);
    if (same && same_values) {
        char fingerprint[FINGERPRINT_BYTES];
        TRY(adapter_file_fingerprint(file, fingerprint));
        same = text_equal(fingerprint, state->record->fingerprint);
    }
    return same ? STATUS_OK
                : REFUSE("the adapter %s has changed since this job began; restore it, or start a "
                         "new run",
                         folder);
}

static int fill_first(struct adapter_state *state, struct adapter_checkpoint *next)
{
    const struct adapter *adapter = &state->adapter;
    const bool copies = state->record->source;
    next->pace = pace_first(&state->hyper, &adapter->spec);
    AUTO_ADAPTER struct adapter_file source = {0};
    if (copies)
        TRY(open_source(state, &source, true));
    AUTO_FREE float *values = allocate(BLOCK_FLOATS, sizeof *values);
    for (struct adapter_block block = block_first(adapter, 0, 0); block.count;
         block_next(adapter, &block)) {
        if (copies)
            TRY(adapter_file_read(&source, &block, values));
        else
            block_initialise(adapter, &block, state->record->seed, values);
        TRY(checkpoint_write(next, &block, values, NULL));
    }
    return STATUS_OK;
}

int stop_if_damaged(int status)
{
    return status == STATUS_OK
               ? STATUS_OK
               : FAIL("%s; resume the run, and it will redo what is lost", error_message());
}

/* gradcheck makes up an adapter if it is given none. */
static bool is_stand_in(const struct job *job)
{
    return job->kind == JOB_GRADCHECK && !job->settings.adapter;
}

/* Integer products are checked on a run's first step: a random B would make another model of it. */
static bool is_untrained(const struct job *job)
{
    return text_equal(job->settings.precision, "int8");
}

int adapter_state_open_source(struct adapter_state *state)
{
    return is_stand_in(state->job) ? STATUS_OK : open_source(state, &state->source, false);
}

int adapter_state_open_start(struct adapter_state *state)
{
    AUTO_FREE char *step_folder = run_checkpoint_path(state->job->folder, 0);
    AUTO_FREE char *own = folder_within(step_folder, state);
    const char *folder = job_trains(state->job) ? own : state->record->reference;
    if (adapter_file_open(&state->start, folder, state->adapter.shape) != STATUS_OK)
        return REFUSE("%s is the reference of the loss, but %s; put that folder back", folder,
                      error_message());
    return adapter_specs_equal(&state->start.adapter.spec, &state->adapter.spec)
               ? STATUS_OK
               : REFUSE("%s is the reference of the loss, but has other modules than the adapter; "
                        "put that folder back",
                        folder);
}

int adapter_state_open_step(struct adapter_state *state, size_t step, bool verify)
{
    AUTO_FREE char *step_folder = run_checkpoint_path(state->job->folder, step);
    AUTO_FREE char *folder = folder_within(step_folder, state);
    checkpoint_close(&state->current);
    TRY(checkpoint_open(&state->current, folder, &state->adapter, state->rule, step));
    return verify ? checkpoint_verify(&state->current) : STATUS_OK;
}

int adapter_state_write_step(struct adapter_state *state, const char *step_folder, size_t step)
{
    AUTO_FREE char *folder = folder_within(step_folder, state);
    AUTO_CHECKPOINT struct adapter_checkpoint next = {0};
    TRY(checkpoint_create(&next, folder, &state->adapter, state->rule, step,
                          state->job->model.fingerprint));
    TRY((step == 0                     ? fill_first
         : step == state->current.step ? update_revise
                                       : update_apply)(state, &next));
    return checkpoint_finish(&next, folder);
}

int adapter_state_fetch(struct adapter_state *state, size_t layer, size_t part, size_t trial,
                        float *values)
{
    for (struct adapter_block block = block_first(&state->adapter, layer, part);
         block_in_part(&block, layer, part); block_next(&state->adapter, &block)) {
        float *target = values + block.part_offset;
        if (trial == TRIAL_REFERENCE)
            TRY(adapter_file_read(&state->start, &block, target));
        else if (job_trains(state->job))
            TRY(stop_if_damaged(checkpoint_read_values(&state->current, &block, target)));
        else if (is_stand_in(state->job) && is_untrained(state->job))
            block_initialise(&state->adapter, &block, state->record->seed, target);
        else if (is_stand_in(state->job))
            block_randomise(&state->adapter, &block, state->record->seed, target);
        else
            TRY(adapter_file_read(&state->source, &block, target));
        if (trial != TRIAL_WHOLE && trial != TRIAL_REFERENCE)
            TRY(update_make_trial(state, &block, trial, target));
    }
    return STATUS_OK;
}
