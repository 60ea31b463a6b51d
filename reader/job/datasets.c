#include "reader/job/datasets.h"

#include "proto/base.h"
#include "proto/files.h"
#include "reader/job/texts.h"
#include "reader/text/prepare.h"

#include <unistd.h>

static bool all_readable(const json_t *paths)
{
    for (size_t i = 0; i < json_array_size(paths); i++)
        if (access(json_string_value(json_array_get(paths, i)), R_OK) != 0)
            return false;
    return true;
}

/* `resume` does without files that have gone, or that were standard input: the run has them. */
static json_t *reuse_tokens(const struct job *job, size_t index, const json_t *paths,
                            const char *path)
{
    json_t *facts =
        json_array_get(json_object_get(json_object_get(job->root, "previous"), "datasets"), index);
    if (!field_true(job->root, "from_folder") || !facts || all_readable(paths))
        return NULL;
    AUTO_FREE char *stored =
        text_printf("%s/data/%zu.tokens", field_text(job->settings, "run"), index);
    return link(stored, path) == 0 ? json_incref(facts) : NULL;
}

static int add_dataset(struct job *job, json_t *paths, const char *purpose,
                       enum data_purpose reading)
{
    const size_t index = json_array_size(job->datasets);
    const struct data_request request = {
        .paths = paths,
        .settings = job->settings,
        .model_dir = field_text(job->model, "tokenizer_folder"),
        .purpose = reading,
        .vocabulary = field_size(json_object_get(job->model, "shape"), "vocabulary"),
        .max_length = field_size(job->settings, "max_length"),
        .max_tokens = reading == DATA_TRAIN ? 0 : field_size(job->settings, "max_tokens"),
        .threads = field_size(job->settings, "threads"),
    };
    AUTO_FREE char *path = job_dataset_path(job, index);
    json_auto_t *facts = reuse_tokens(job, index, paths, path);
    if (!facts)
        TRY(data_prepare(&request, path, &facts));
    json_object_set_new(facts, "purpose", json_string(purpose));
    json_object_set(facts, "paths", paths);
    json_array_append(job->datasets, facts);
    return STATUS_OK;
}

static int add_variants_data(struct job *job)
{
    const json_t *adapters = json_object_get(job->root, "adapters");
    for (size_t i = 0; i < json_array_size(adapters); i++) {
        json_t *adapter = json_array_get(adapters, i), *own = json_object_get(adapter, "data");
        if (!own)
            continue;
        field_set_size(adapter, "dataset", json_array_size(job->datasets));
        TRY(add_dataset(job, own, "train", DATA_TRAIN));
    }
    return STATUS_OK;
}

static int add_datasets(struct job *job)
{
    json_t *data = json_object_get(job->settings, "data"),
           *held_out = json_object_get(job->settings, "eval_data");
    if (text_equal(job->command, "trace")) {
        TRY(add_dataset(job, data, "input", DATA_TRACE));
        return texts_write(job);
    }
    if (data)
        TRY(add_dataset(job, data, text_equal(job->command, "dump") ? "input" : "train",
                        DATA_TRAIN));
    TRY(add_variants_data(job));
    return held_out ? add_dataset(job, held_out, "held_out", DATA_EVALUATE) : STATUS_OK;
}

int datasets_prepare(struct job *job)
{
    if (!job->model)
        return REFUSE("%s has not been surveyed; run lazylora-survey on it first", job->folder);
    json_object_set_new(job->root, "datasets", job->datasets = json_array());
    AUTO_FREE char *folder = text_printf("%s/data", job->folder);
    TRY(folder_create(folder));
    TRY(add_datasets(job));
    return job_save(job);
}
