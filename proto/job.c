#include "proto/job.h"

#include "proto/base.h"
#include "proto/files.h"
#include "proto/flags.h"
#include "proto/folders.h"
#include "proto/formats.h"

#include <stdio.h>

static int read_sections(struct job *job)
{

    job->command = field_text(job->root, "command");
    job->scratch = field_text(job->root, "scratch");
    job->settings = json_object_get(job->root, "settings");
    job->model = json_object_get(job->root, "model");
    job->datasets = json_object_get(job->root, "datasets");
    job->layout = json_object_get(job->root, "layout");
    if (!field_size(job->root, "format") || !job->command || !job->scratch ||
        !json_is_object(job->settings))
        return REFUSE("it does not describe a lazylora job; check the folder");
    if (!job->model)
        return STATUS_OK;

    TRY(shape_from_json(json_object_get(job->model, "shape"), &job->shape));
    job->units = unit_map_of(&job->shape, field_size(job->settings, "head_rows"));
    const json_t *adapters = json_object_get(job->root, "adapters");
    job->adapter_count = json_array_size(adapters);
    if (job->adapter_count > ADAPTER_LIMIT)
        return REFUSE("it has more than %d adapters", ADAPTER_LIMIT);
    job->adapters = allocate(job->adapter_count, sizeof *job->adapters);
    for (size_t i = 0; i < job->adapter_count; i++)
        TRY(adapter_spec_from_json(json_array_get(adapters, i), &job->shape, &job->adapters[i]));
    return STATUS_OK;
}

int job_open(const char *folder, struct job *job)
{
    *job = (struct job){0};
    AUTO_FREE char *path = text_printf("%s/run.json", folder);
    if (!file_exists(path))
        return REFUSE("%s is not a run: it has no run.json; give the folder that --run named",
                      folder);
    TRY(file_load_json(path, &job->root));
    job->folder = path_absolute(folder);
    int status = format_check(path, field_size(job->root, "format"), JOB_FORMAT);
    if (status == STATUS_OK && read_sections(job) != STATUS_OK)
        status = REFUSE("%s: %s", path, error_message());
    if (status != STATUS_OK)
        job_close(job);
    return status;
}

int job_open_from_arguments(const char *program, const char *summary, int argc, char **argv,
                            struct job *job)
{
    *job = (struct job){0};
    AUTO_FREE char *example = text_printf("%s my-run", program);
    const struct command command = {program, summary, example, "RUN", {NULL}};
    json_auto_t *values = NULL;
    TRY(flags_parse(&command, argc, argv, &values));
    return job_open(flags_operand(values, 0), job);
}

void job_log_failure(const struct job *job)
{
    AUTO_FREE char *path = text_printf("%s/logs/failure.txt", job->folder);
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
    free(job->folder);
    free(job->adapters);
    json_decref(job->root);
    *job = (struct job){0};
}

int job_save(const struct job *job)
{
    AUTO_FREE char *path = text_printf("%s/run.json", job->folder);
    return file_publish_json(path, job->root);
}

size_t job_compared_models(const struct job *job)
{
    const bool compares = text_equal(job->command, "eval") || field_true(job->settings, "compare");
    return compares && job->adapter_count ? 2 : 1;
}

bool job_trains(const struct job *job)
{
    return text_equal(job->command, "train");
}

void job_turn_to_filling(struct job *job)
{
    job->command = "fill";
    job->layout = json_object_get(job->layout, "fill");
    job->adapter_count = 0;
}

bool job_fills_cache(const struct job *job)
{
    return text_equal(job->command, "fill");
}

size_t job_lowest_adapted_layer(const struct job *job)
{
    size_t layer = job->shape.layers;
    for (size_t i = 0; i < job->adapter_count; i++)
        layer = size_min(layer, adapter_first_layer(&job->adapters[i], &job->shape));
    return layer;
}

json_t *job_adapter_record(const struct job *job, size_t index)
{
    return json_array_get(json_object_get(job->root, "adapters"), index);
}

const char *job_variant_name(const struct job *job, size_t index)
{
    const char *name = field_text(job_adapter_record(job, index), "name");
    return name && name[0] ? name : NULL;
}

char *job_adapter_home(const struct job *job, size_t index)
{
    const char *name = job_variant_name(job, index);
    return name ? text_printf("%s/variants/%s", job->folder, name) : text_printf("%s", job->folder);
}

size_t job_adapter_steps(const struct job *job, const json_t *adapter)
{
    return field_size(json_object_get(adapter, "steps") ? adapter : job->layout, "steps");
}

char *job_dataset_path(const struct job *job, size_t index)
{
    return text_printf("%s/data/%zu.tokens", job->folder, index);
}
