#include "proto/run/job.h"

#include "proto/cli/command.h"
#include "proto/formats/versions.h"
#include "proto/run/checksum.h"
#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"

#include <stdio.h>

STRUCT_TABLE(job_fields, struct job, JOB_FIELDS)

static const char *const KINDS[] = {
    [JOB_TRAIN] = "train", [JOB_PLAN] = "plan",         [JOB_DUMP] = "dump",
    [JOB_EVAL] = "eval",   [JOB_GENERATE] = "generate", [JOB_GRADCHECK] = "gradcheck",
    [JOB_BENCH] = "bench", [JOB_TRACE] = "trace",       [JOB_FILL] = "fill",
};

const char *job_kind_name(enum job_kind kind)
{
    return KINDS[kind];
}

void job_add_adapter(struct job *job, const struct job_adapter *adapter)
{
    job->adapters = reallocate(job->adapters, job->adapter_count + 1, sizeof *adapter);
    job->adapters[job->adapter_count++] = *adapter;
    job->run_adapter_count = job->adapter_count;
}

void job_add_dataset(struct job *job, const struct job_dataset *dataset)
{
    job->datasets = reallocate(job->datasets, job->dataset_count + 1, sizeof *dataset);
    job->datasets[job->dataset_count++] = *dataset;
}

struct job_dataset job_dataset_or_blank(const struct job *job, size_t index)
{
    return index < job->dataset_count ? job->datasets[index] : (struct job_dataset){0};
}

json_t *job_to_json(const struct job *job)
{
    json_t *root = json_pack("{s:i, s:s}", "format", JOB_FORMAT, "command", KINDS[job->kind]);
    struct_to_json(job_fields(), job, root);
    json_object_set_new(root, "settings", settings_to_json(&job->settings, 1U << job->kind));
    json_object_set_new(root, "protocol", job_protocol_to_json(&job->protocol));
    json_object_set_new(root, "model", job_model_to_json(&job->model, &job->shape));
    json_auto_t *adapters = json_array(), *datasets = json_array();
    for (size_t i = 0; i < job->adapter_count; i++)
        json_array_append_new(adapters, job_adapter_to_json(&job->adapters[i], &job->shape));
    for (size_t i = 0; i < job->dataset_count; i++)
        json_array_append_new(datasets, job_dataset_to_json(&job->datasets[i]));
    json_object_set(root, "adapters", job_is_surveyed(job) ? adapters : NULL);
    json_object_set(root, "datasets", job->dataset_count ? datasets : NULL);
    json_t *layout = job_layout_to_json(&job->layout);
    json_object_set_new(layout, "fill", job_layout_to_json(&job->fill));
    json_object_set_new(root, "layout", layout);
    json_object_set_new(root, "device", job_device_to_json(&job->device));
    json_object_set_new(root, "ranks", job_ranks_to_json(&job->ranks));
    json_object_set_new(root, "previous", job->previous ? job_to_json(job->previous) : NULL);
    AUTO_FREE char *checksum = job->has_checksum ? record_checksum(root) : NULL;
    json_object_set_new(root, "checksum", json_string(checksum));
    return root;
}

json_t *job_plan_to_json(const struct job *job)
{
    static const char *const SECTIONS[] = {"device", "datasets", "adapters"};
    json_auto_t *root = job_to_json(job);
    json_t *plan = json_incref(json_object_get(root, "layout"));
    for (size_t i = 0; i < COUNT_OF(SECTIONS); i++)
        json_object_set(plan, SECTIONS[i], json_object_get(root, SECTIONS[i]));
    return plan;
}

static int read_adapters(const json_t *adapters, struct job *job)
{
    if (json_array_size(adapters) > ADAPTER_LIMIT)
        return REFUSE("it has more than %d adapters", ADAPTER_LIMIT);
    for (size_t i = 0; i < json_array_size(adapters); i++) {
        struct job_adapter adapter;
        TRY(job_adapter_from_json(json_array_get(adapters, i), &job->shape, &adapter));
        if (!adapter.steps && job->kind == JOB_TRAIN && job_has_layout(job)) {
            adapter.steps = job->layout.steps;
            adapter.warmup = adapter.has_warmup ? adapter.warmup : job->layout.warmup;
        }
        job_add_adapter(job, &adapter);
    }
    return STATUS_OK;
}

static int read_datasets(const json_t *datasets, struct job *job)
{
    for (size_t i = 0; i < json_array_size(datasets); i++) {
        struct job_dataset dataset;
        TRY(job_dataset_from_json(json_array_get(datasets, i), &dataset));
        job_add_dataset(job, &dataset);
    }
    for (size_t i = 0; job->dataset_count && i < job->adapter_count; i++)
        if (job->adapters[i].dataset >= job->dataset_count)
            return REFUSE("an adapter's dataset is missing; restore the file");
    return STATUS_OK;
}

static int read_sections(const json_t *root, struct job *job)
{
    const json_t *settings = json_object_get(root, "settings"),
                 *layout = json_object_get(root, "layout");
    while (job->kind < JOB_FILL && !text_equal(field_text(root, "command"), KINDS[job->kind]))
        job->kind++;
    if (!field_size(root, "format") || job->kind == JOB_FILL || !field_text(root, "scratch") ||
        !json_is_object(settings))
        return REFUSE("it does not describe a lazylora job; check the folder");
    TRY(struct_read(job_fields(), root, job));
    TRY(settings_from_json(settings, 1U << job->kind, &job->settings));
    TRY(job_protocol_from_json(json_object_get(root, "protocol"), &job->protocol));
    TRY(job_model_from_json(json_object_get(root, "model"), &job->model, &job->shape));
    TRY(job_layout_from_json(layout, &job->layout));
    TRY(job_layout_from_json(json_object_get(layout, "fill"), &job->fill));
    TRY(job_device_from_json(json_object_get(root, "device"), &job->device));
    TRY(job_ranks_from_json(json_object_get(root, "ranks"), &job->ranks));
    if (!job_is_surveyed(job))
        return STATUS_OK;
    job->units = unit_map_of(&job->shape, job->settings.head_rows);
    TRY(read_adapters(json_object_get(root, "adapters"), job));
    return read_datasets(json_object_get(root, "datasets"), job);
}

int job_from_json(const json_t *root, struct job *job)
{
    *job = (struct job){0};
    TRY(read_sections(root, job));
    const json_t *previous = json_object_get(root, "previous");
    if (!previous)
        return STATUS_OK;
    job->previous = allocate(1, sizeof *job->previous);
    return read_sections(previous, job->previous);
}

static int read_record(json_t *root, struct job *job)
{
    AUTO_FREE char *checksum = json_object_get(root, "checksum") ? record_checksum(root) : NULL;
    if (checksum && !text_equal(checksum, field_text(root, "checksum")))
        return REFUSE("it no longer matches its checksum, so the run would not go on as it began; "
                      "undo the change or restore the file, or start a new run with --adapter");
    TRY(job_from_json(root, job));
    job->has_checksum = checksum;
    return STATUS_OK;
}

int job_open(const char *folder, struct job *job)
{
    *job = (struct job){0};
    AUTO_FREE char *path = run_path(folder, RUN_RECORD);
    if (!file_exists(path))
        return REFUSE("%s is not a run: it has no run.json; give the folder that --run named",
                      folder);
    json_auto_t *root = NULL;
    TRY(file_load_json(path, &root));
    TRY(format_check(path, field_size(root, "format"), JOB_FORMAT));
    if (read_record(root, job) != STATUS_OK) {
        job_close(job);
        return REFUSE("%s: %s", path, error_message());
    }
    job->folder = path_absolute(folder);
    return STATUS_OK;
}

int job_open_from_arguments(const char *program, const char *summary, int argc, char **argv,
                            struct job *job)
{
    *job = (struct job){0};
    AUTO_FREE char *example = text_printf("%s my-run", program);
    const struct command_spec command = {program, summary, example, .operands = "RUN"};
    struct no_flags flags = {0};
    TRY(command_parse(&command, argc, argv, &flags));
    return job_open(flags.operands.at[0], job);
}

void job_log_failure(const struct job *job)
{
    AUTO_FREE char *path = run_path(job->folder, RUN_FAILURE);
    FILE *log = fopen(path, "ae");
    if (log) {
        fprintf(log, "%s\n", error_message());
        fclose(log);
    }
}

int job_main(const char *program, const char *summary, int argc, char **argv,
             int (*body)(struct job *job))
{
    struct job job;
    int status = job_open_from_arguments(program, summary, argc, argv, &job);
    if (status == STATUS_OK)
        status = body(&job);
    if (status != STATUS_OK && job.folder)
        job_log_failure(&job);
    job_close(&job);
    return error_finish(status);
}

void job_close(struct job *job)
{
    if (job->previous)
        job_close(job->previous);
    free(job->previous);
    free(job->folder);
    free(job->adapters);
    free(job->datasets);
    *job = (struct job){0};
}

int job_save(const struct job *job)
{
    AUTO_FREE char *path = run_path(job->folder, RUN_RECORD);
    json_auto_t *root = job_to_json(job);
    return file_publish_json(path, root);
}

bool job_is_surveyed(const struct job *job)
{
    return job->shape.layers > 0;
}

bool job_model_is_there(const struct job *job)
{
    for (size_t i = 0; i < job->settings.model.count; i++)
        if (file_exists(job->settings.model.at[i]))
            return true;
    return false;
}

bool job_has_layout(const struct job *job)
{
    return !job_layout_is_blank(&job->layout);
}

bool job_trains(const struct job *job)
{
    return job->kind == JOB_TRAIN;
}

bool job_would_train(const struct job *job)
{
    return job->kind == JOB_TRAIN || job->kind == JOB_PLAN;
}

void job_turn_to_filling(struct job *job)
{
    job->kind = JOB_FILL;
    job->layout = job->fill;
    job->adapter_count = 0;
}

bool job_fills_cache(const struct job *job)
{
    return job->kind == JOB_FILL;
}

size_t job_lowest_adapted_layer(const struct job *job)
{
    size_t layer = job->shape.layers;
    for (size_t i = 0; i < job->adapter_count; i++)
        layer = size_min(layer, adapter_first_layer(&job->adapters[i].spec, &job->shape));
    return layer;
}

size_t job_compared_models(const struct job *job)
{
    return job->kind == JOB_EVAL || job->settings.compare
               ? 1 + job->adapter_count + job->settings.without_experts.count
               : 1;
}

size_t job_usual_rows_aside(const struct job *job)
{
    enum { ONE_IN = 50, FEWEST = 4, MOST = 64, AT_MOST_ONE_IN = 20 };
    const struct job_dataset data = job_dataset_or_blank(job, 0);
    const size_t all = data.pairs ? data.pairs : data.rows,
                 examples = all - size_min(all, data.duplicates + data.rows_without_labels);
    if (job->dataset_count != 1 || examples / AT_MOST_ONE_IN < FEWEST)
        return 0;
    return size_min(MOST, size_max(FEWEST, examples / ONE_IN));
}

size_t job_measures_every(const struct job *job)
{
    return job->settings.eval_every ? job->settings.eval_every : job->measure_every;
}

size_t job_context_tokens(const struct job *job)
{
    enum { USUAL_CONTEXT = 8192 };
    const size_t made_for = job->model.context_length, top_k = job->shape.index_top_k;
    const size_t usual = made_for ? size_min(made_for, USUAL_CONTEXT) : USUAL_CONTEXT,
                 asked = job->settings.context ? job->settings.context : usual;
    return top_k ? size_min(asked, top_k) : asked;
}

bool job_has_loss(const struct job *job, bool (*is_so)(enum loss_kind kind))
{
    for (size_t i = 0; i < job->dataset_count; i++)
        if (is_so(loss_named(job->datasets[i].loss)))
            return true;
    return false;
}

bool job_has_reference_adapter(const struct job *job, size_t adapter)
{
    const struct job_adapter *record = &job->adapters[adapter];
    return (job_would_train(job) ? record->source : record->reference) &&
           job_has_loss(job, loss_has_reference);
}

bool job_keeps_start(const struct job *job)
{
    for (size_t i = 0; i < job->adapter_count; i++)
        if (job_has_reference_adapter(job, i))
            return true;
    return false;
}

size_t job_loss_copies(const struct job *job)
{
    /* eval runs the base anyway. */
    const bool adds_reference =
        job->kind == JOB_EVAL ? job_keeps_start(job) : job_has_loss(job, loss_has_reference);
    return (adds_reference ? 2U : 1U) * (job_has_loss(job, loss_has_mismatches) ? 2U : 1U);
}

char *job_adapter_home(const struct job *job, size_t index)
{
    return run_variant_path(job->folder,
                            index < job->run_adapter_count ? job->adapters[index].name : NULL);
}

char *job_dataset_path(const struct job *job, size_t index)
{
    return run_dataset_path(job->folder, index);
}
