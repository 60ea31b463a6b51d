#include "optim/export/merged_model.h"

#include "optim/export/merge.h"
#include "proto/base.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

enum { COPIED_LIMIT_BYTES = 200000000 };

/* The sums would be wrong, and a loader that finds an adapter would apply it a second time. */
static bool is_left_out(const char *name)
{
    return name[0] == '.' || text_equal(name, "SHA256SUMS") ||
           text_equal(name, ADAPTER_MODEL_NAME) || text_equal(name, ADAPTER_CONFIG_NAME);
}

static bool is_listed(const struct merged_model *model, const char *name)
{
    for (size_t i = 0; i < model->file_count; i++)
        if (text_equal(model->files[i].name, name))
            return true;
    return false;
}

static int add_file(struct merged_model *model, const char *folder, const char *name)
{
    AUTO_FREE char *path = text_printf("%s/%s", folder, name);
    struct stat facts;
    if (is_left_out(name) || is_listed(model, name) || stat(path, &facts) != 0 ||
        !S_ISREG(facts.st_mode))
        return STATUS_OK;
    const bool is_shard = fnmatch("model*.safetensors", name, 0) == 0;
    size_t changes = 0;
    if (is_shard)
        TRY(merge_count_changes(&model->source->adapter, path, &changes));
    const enum handling handling = changes                                          ? HANDLING_MERGE
                                   : is_shard || facts.st_size > COPIED_LIMIT_BYTES ? HANDLING_LINK
                                                                                    : HANDLING_COPY;
    model->files = reallocate(model->files, model->file_count + 1, sizeof *model->files);
    model->files[model->file_count++] =
        (struct model_file){text_printf("%s", name), text_printf("%s", path), handling};
    model->changed_tensors += changes;
    model->rewritten += handling == HANDLING_MERGE;
    model->linked += handling == HANDLING_LINK;
    model->bytes += handling == HANDLING_LINK ? 0 : (uint64_t)facts.st_size;
    return STATUS_OK;
}

static int add_folder(struct merged_model *model, const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        return REFUSE("cannot open the model's folder %s: %m; check --model", path);
    int status = STATUS_OK;
    for (const struct dirent *entry; status == STATUS_OK && (entry = readdir(folder));)
        status = add_file(model, path, entry->d_name);
    closedir(folder);
    return status;
}

static size_t adapted_weights(const struct adapter *adapter)
{
    size_t count = 0;
    for (struct key key = key_first(adapter); key_exists(adapter, &key); key_next(adapter, &key))
        if (key.factor == FACTOR_A)
            count += role_is_expert(key.role) ? adapter->shape->experts : 1;
    return count;
}

int merged_model_plan(struct merged_model *model, struct adapter_file *source,
                      const json_t *folders)
{
    *model = (struct merged_model){.source = source};
    for (size_t i = 0; i < json_array_size(folders); i++)
        TRY(add_folder(model, json_string_value(json_array_get(folders, i))));
    const size_t wanted = adapted_weights(&source->adapter);
    if (model->changed_tensors != wanted)
        return REFUSE(
            "the adapter changes %zu weights, but the model's shards hold %zu of them; run "
            "'lazylora check'",
            wanted, model->changed_tensors);
    return STATUS_OK;
}

static int link_file(const struct model_file *file, const char *folder)
{
    AUTO_FREE char *path = text_printf("%s/%s", folder, file->name);
    if (symlink(file->path, path) == 0)
        return STATUS_OK;
    if (errno == EPERM || errno == ENOSYS || errno == EOPNOTSUPP)
        return REFUSE("cannot link %s: %m; put --out on a file system with symbolic links", path);
    return file_cannot_write(path);
}

int merged_model_write(struct merged_model *model, const char *folder)
{
    /* Links first, since a disk that has none should not be found out hours later. */
    for (size_t i = 0; i < model->file_count; i++)
        if (model->files[i].handling == HANDLING_LINK)
            TRY(link_file(&model->files[i], folder));
    struct merge merge = {model->source, progress_start("Merging"), .bytes_total = model->bytes};
    int status = STATUS_OK;
    for (size_t i = 0; i < model->file_count && status == STATUS_OK; i++) {
        const struct model_file *file = &model->files[i];
        AUTO_FREE char *path = text_printf("%s/%s", folder, file->name);
        if (file->handling != HANDLING_LINK)
            status = merge_file(&merge, file->path, path, file->handling == HANDLING_MERGE);
    }
    progress_clear(&merge.progress);
    if (merge.update_squares > 0)
        model->rounding_error = sqrt(merge.error_squares / merge.update_squares);
    return status;
}

void merged_model_free(struct merged_model *model)
{
    for (size_t i = 0; i < model->file_count; i++) {
        free(model->files[i].name);
        free(model->files[i].path);
    }
    free(model->files);
    *model = (struct merged_model){0};
}
