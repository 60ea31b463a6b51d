#include "optim/train/trainer.h"

#include "optim/train/history.h"
#include "optim/train/publish.h"
#include "optim/train/sum.h"
#include "proto/base.h"
#include "proto/folders.h"
#include "proto/ranks.h"

/* Writes every block of a trainee's new checkpoint. */
typedef int fill_function(struct trainee *trainee, struct checkpoint *next);

static char *folder_within(const char *step_folder, const struct trainee *trainee)
{
    return trainee->name ? text_printf("%s/%s", step_folder, trainee->name)
                         : text_printf("%s", step_folder);
}

static void trainee_init(struct trainee *trainee, const struct job *job, size_t index)
{
    const json_t *record = job_adapter_record(job, index);
    trainee->record = record;
    trainee->adapter.shape = &job->shape;
    trainee->adapter.spec = job->adapters[index];
    trainee->adapter.alpha = field_real(record, "alpha");
    adapter_count_blocks(&trainee->adapter);
    trainee->hyper = (struct hyperparameters){
        .peak_lr = field_real(record, "lr"),
        .weight_decay = field_real(record, "weight_decay"),
        .clip = field_real(record, "clip"),
        .warmup = field_size(json_object_get(record, "warmup") ? record : job->layout, "warmup"),
        .steps = job_adapter_steps(job, record),
    };
    trainee->name = job_variant_name(job, index);
    trainee->home = job_adapter_home(job, index);
    gradients_init(&trainee->gradients, &trainee->adapter, job->scratch, index);
    AUTO_FREE char *own_scratch = text_printf("%s/own", job->scratch);
    gradients_init(&trainee->own, &trainee->adapter, own_scratch, index);
}

/* The file may have been replaced since the job was prepared. */
static int open_source(const struct trainee *trainee, struct adapter_file *file, bool same_values)
{
    const char *folder = field_text(trainee->record, "source");
    if (!folder)
        return REFUSE("run.json has an adapter with no source, in a job that does not train");
    TRY(adapter_file_open(file, folder, trainee->adapter.shape));
    bool same = adapter_specs_equal(&file->adapter.spec, &trainee->adapter.spec);
    if (same && same_values) {
        char fingerprint[FINGERPRINT_BYTES];
        TRY(adapter_file_fingerprint(file, fingerprint));
        same = text_equal(fingerprint, field_text(trainee->record, "fingerprint"));
    }
    return same ? STATUS_OK
                : REFUSE("the adapter %s has changed since this job began; restore it, or start a "
                         "new run",
                         folder);
}

static int fill_first(struct trainee *trainee, struct checkpoint *next)
{
    const struct adapter *adapter = &trainee->adapter;
    const bool copies = field_text(trainee->record, "source");
    AUTO_ADAPTER struct adapter_file source = {0};
    if (copies)
        TRY(open_source(trainee, &source, true));
    AUTO_FREE float *values = allocate(BLOCK_FLOATS, sizeof *values);
    for (struct block block = block_first(adapter, 0, 0); block.count;
         block_next(adapter, &block)) {
        if (copies)
            TRY(adapter_file_read(&source, &block, values));
        else
            block_initialise(adapter, &block, field_size(trainee->record, "seed"), values);
        TRY(checkpoint_write(next, &block, values, NULL));
    }
    return STATUS_OK;
}

/* Compute has used what is now in doubt, so only a new start can go back to sound state. */
static int stop_if_damaged(int status)
{
    return status == STATUS_OK
               ? STATUS_OK
               : FAIL("%s; resume the run, and it will redo what is lost", error_message());
}

static int fill_updated(struct trainee *trainee, struct checkpoint *next)
{
    const struct adapter *adapter = &trainee->adapter;
    const struct adamw rule = adamw_for_step(&trainee->hyper, next->step, trainee->gradient_norm);
    AUTO_FREE float *room = allocate(4 * BLOCK_FLOATS, sizeof *room);
    for (struct block block = block_first(adapter, 0, 0); block.count;
         block_next(adapter, &block)) {
        const size_t count = block.count;
        float *values = room, *moments = room + count, *gradients = room + 3 * count;
        TRY(stop_if_damaged(checkpoint_read_values(&trainee->current, &block, values)));
        TRY(stop_if_damaged(checkpoint_read_moments(&trainee->current, &block, moments)));
        TRY(stop_if_damaged(gradients_read(&trainee->gradients, next->step, &block, gradients)));
        adamw_update(rule, values, moments, moments + count, gradients, count);
        if (!floats_are_finite(values, count) || !floats_are_finite(moments, 2 * count)) {
            AUTO_FREE char *name = block_tensor_name(adapter, &block);
            return FAIL("step %zu, layer %zu: the update of %s overflows, so it was not saved; "
                        "start a new run from the adapter with a lower --lr or --clip",
                        next->step, block.layer, name);
        }
        TRY(checkpoint_write(next, &block, values, moments));
    }
    return STATUS_OK;
}

static int write_step(struct trainer *trainer, const char *step_folder, size_t step,
                      fill_function *fill)
{
    for (size_t i = 0; i < trainer->job->adapter_count; i++) {
        struct trainee *trainee = &trainer->trainees[i];
        AUTO_FREE char *folder = folder_within(step_folder, trainee);
        AUTO_CHECKPOINT struct checkpoint next = {0};
        TRY(checkpoint_create(&next, folder, &trainee->adapter, step));
        TRY(fill(trainee, &next));
        TRY(checkpoint_finish(&next, folder));
    }
    return trainer->trainees->name ? folder_sync(step_folder) : STATUS_OK;
}

static int open_step(struct trainer *trainer, size_t step, bool verify)
{
    AUTO_FREE char *step_folder = history_path(trainer->job->folder, step);
    for (size_t i = 0; i < trainer->job->adapter_count; i++) {
        struct trainee *trainee = &trainer->trainees[i];
        AUTO_FREE char *folder = folder_within(step_folder, trainee);
        checkpoint_close(&trainee->current);
        TRY(checkpoint_open(&trainee->current, folder, &trainee->adapter, step));
        if (verify)
            TRY(checkpoint_verify(&trainee->current));
    }
    trainer->steps_done = step;
    trainer->measured = false;
    return STATUS_OK;
}

/* Every adapter's checkpoint appears at once, by one rename. */
static int save_step(struct trainer *trainer, size_t step, fill_function *fill)
{
    const char *run = trainer->job->folder;
    AUTO_FREE char *path = history_path(run, step);
    AUTO_FREE char *partial_path = history_partial_path(run, step);
    TRY(history_remove(run, step));
    TRY(path_put_in_place(partial_path, path, write_step(trainer, partial_path, step, fill)));
    return stop_if_damaged(open_step(trainer, step, false));
}

static bool met_newer_format(const struct trainer *trainer)
{
    for (size_t i = 0; i < trainer->job->adapter_count; i++)
        if (trainer->trainees[i].current.too_new)
            return true;
    return false;
}

static int recover(struct trainer *trainer)
{
    AUTO_FREE size_t *steps = NULL;
    const size_t count = history_list(trainer->job->folder, &steps);
    for (size_t i = 0; i < count; i++) {
        const int status = open_step(trainer, steps[i], true);
        if (status == STATUS_OK || met_newer_format(trainer))
            return status;
        AUTO_FREE char *path = history_path(trainer->job->folder, steps[i]);
        AUTO_FREE char *text = text_printf("the checkpoint %s is damaged, so the run goes back to "
                                           "step %zu: %s",
                                           path, i + 1 < count ? steps[i + 1] : 0, error_message());
        TRY(trainer->listener.warn(trainer->listener.context, text));
    }
    return save_step(trainer, 0, fill_first);
}

static int prune(const struct trainer *trainer)
{
    const json_t *settings = trainer->job->settings;
    return history_prune(trainer->job->folder, trainer->steps_done,
                         size_max(1, field_size(settings, "save_every")),
                         field_size(settings, "keep"));
}

/* gradcheck makes up an adapter if it is given none. */
static bool is_stand_in(const struct job *job)
{
    return text_equal(job->command, "gradcheck") && !field_text(job->settings, "adapter");
}

int trainer_open(struct trainer *trainer, const struct job *job, struct listener listener)
{
    *trainer = (struct trainer){job, listener,
                                .trainees = allocate(job->adapter_count, sizeof(struct trainee))};
    for (size_t i = 0; i < job->adapter_count; i++)
        trainee_init(&trainer->trainees[i], job, i);
    if (!job_trains(job)) {
        for (size_t i = 0; i < job->adapter_count; i++)
            if (!is_stand_in(job))
                TRY(open_source(&trainer->trainees[i], &trainer->trainees[i].source, false));
        return STATUS_OK;
    }
    if (!job->adapter_count)
        return REFUSE("%s/run.json has no adapter to train; run lazylora-adapt first", job->folder);
    TRY(history_prepare(job->folder));
    TRY(recover(trainer));
    TRY(prune(trainer));
    for (size_t i = 0; i < job->adapter_count; i++)
        TRY(publish_repair(&trainer->trainees[i].current, trainer->trainees[i].home));
    return STATUS_OK;
}

void trainer_close(struct trainer *trainer)
{
    for (size_t i = 0; trainer->trainees && i < trainer->job->adapter_count; i++) {
        struct trainee *trainee = &trainer->trainees[i];
        adapter_file_close(&trainee->source);
        checkpoint_close(&trainee->current);
        gradients_free(&trainee->gradients);
        gradients_free(&trainee->own);
        free(trainee->home);
    }
    free(trainer->trainees);
    *trainer = (struct trainer){0};
}

int trainer_fetch(struct trainer *trainer, size_t adapter, size_t layer, size_t part, float *values)
{
    struct trainee *trainee = &trainer->trainees[adapter];
    for (struct block block = block_first(&trainee->adapter, layer, part);
         block_in_part(&block, layer, part); block_next(&trainee->adapter, &block)) {
        float *target = values + block.part_offset;
        if (job_trains(trainer->job))
            TRY(stop_if_damaged(checkpoint_read_values(&trainee->current, &block, target)));
        else if (is_stand_in(trainer->job))
            block_randomise(&trainee->adapter, &block, field_size(trainee->record, "seed"), target);
        else
            TRY(adapter_file_read(&trainee->source, &block, target));
    }
    return STATUS_OK;
}

static struct gradients *stored_gradients(struct trainee *trainee)
{
    return ranks_count() > 1 ? &trainee->own : &trainee->gradients;
}

int trainer_store_gradient(struct trainer *trainer, size_t adapter, size_t layer, size_t part,
                           const float *values)
{
    struct trainee *trainee = &trainer->trainees[adapter];
    trainer->measured = false;
    const int status =
        gradients_store(stored_gradients(trainee), trainer->steps_done + 1, layer, part, values);
    if (status != STATUS_OK && trainee->name)
        error_set("variant %s: %s", trainee->name, error_message());
    return status;
}

static int measure_each(struct trainer *trainer, bool summed, double *layer_norms)
{
    for (size_t i = 0; i < trainer->job->adapter_count; i++) {
        struct trainee *trainee = &trainer->trainees[i];
        TRY(gradients_measure(summed ? &trainee->gradients : stored_gradients(trainee),
                              trainer->steps_done + 1, layer_norms + i * trainer->job->shape.layers,
                              &trainee->gradient_norm));
    }
    return STATUS_OK;
}

static int add_ranks(struct trainer *trainer, bool without_rows, double *layer_norms)
{
    for (size_t i = 0; i < trainer->job->adapter_count; i++) {
        struct trainee *trainee = &trainer->trainees[i];
        TRY(sum_gradients(without_rows ? NULL : &trainee->own, &trainee->gradients,
                          trainer->steps_done + 1));
    }
    return stop_if_damaged(measure_each(trainer, true, layer_norms));
}

int trainer_measure(struct trainer *trainer, bool without_rows, double *layer_norms)
{
    trainer->measured = false;
    const bool alone = ranks_count() == 1;
    if ((alone || !without_rows) && measure_each(trainer, false, layer_norms) != STATUS_OK) {
        AUTO_FREE char *text = text_printf("%s; the step will be redone", error_message());
        return trainer->listener.warn(trainer->listener.context, text);
    }
    if (!alone)
        TRY(add_ranks(trainer, without_rows, layer_norms));
    trainer->measured = true;
    return STATUS_OK;
}

int trainer_apply(struct trainer *trainer)
{
    TRY(save_step(trainer, trainer->steps_done + 1, fill_updated));
    for (size_t i = 0; i < trainer->job->adapter_count; i++)
        TRY(publish_newest(&trainer->trainees[i].current, trainer->trainees[i].home));
    return prune(trainer);
}
