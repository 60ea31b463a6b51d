#include "optim/export/merged_model.h"

#include "optim/export/card.h"
#include "proto/util/alloc.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

enum { COPIED_LIMIT_BYTES = 200000000 };

#define BASE_CARD_NAME "README.base.md"

static bool is_shard_name(const char *name)
{
    return fnmatch("model*.safetensors", name, 0) == 0;
}

/* The sums would be wrong, a loader that finds an adapter would apply it a second time, and one
   that prefers the weights in another format would get those of the base model. */
static bool is_left_out(const char *name)
{
    static const char OTHER_WEIGHTS[] = "@(*.@(safetensors|bin|pt|pth|gguf|onnx|h5|msgpack)|"
                                        "pytorch_model*.index.json)";
    return name[0] == '.' || text_equal(name, "SHA256SUMS") ||
           text_equal(name, ADAPTER_CONFIG_NAME) ||
           (!is_shard_name(name) && fnmatch(OTHER_WEIGHTS, name, FNM_EXTMATCH) == 0);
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
    /* The export has a card of its own, and the first base model's may have its licence. */
    AUTO_FREE char *older_card = text_printf("%s/" BASE_CARD_NAME, folder);
    if (text_equal(name, CARD_NAME) && file_exists(older_card))
        return STATUS_OK;
    name = text_equal(name, CARD_NAME) ? BASE_CARD_NAME : name;
    struct stat facts;
    if (is_left_out(name) || is_listed(model, name) || stat(path, &facts) != 0 ||
        !S_ISREG(facts.st_mode))
        return STATUS_OK;
    const bool is_shard = is_shard_name(name);
    size_t changes = 0;
    uint64_t growth = 0;
    if (is_shard)
        TRY(merge_survey(&model->merge, path, &changes, &growth));
    const enum handling handling = changes                                          ? HANDLING_MERGE
                                   : is_shard || facts.st_size > COPIED_LIMIT_BYTES ? HANDLING_LINK
                                                                                    : HANDLING_COPY;
    model->files = reallocate(model->files, model->file_count + 1, sizeof *model->files);
    model->files[model->file_count++] =
        (struct model_file){text_printf("%s", name), text_printf("%s", path), handling};
    model->changed_tensors += changes;
    model->rewritten += handling == HANDLING_MERGE;
    model->linked += handling == HANDLING_LINK;
    model->bytes += handling == HANDLING_LINK ? 0 : (uint64_t)facts.st_size + growth;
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
    for (struct adapter_key key = key_first(adapter); key_exists(adapter, &key);
         key_next(adapter, &key))
        if (key.factor == FACTOR_A)
            count += role_is_expert(key.role) ? adapter->shape->experts : 1;
    return count;
}

int merged_model_plan(struct merged_model *model, struct merge merge, struct text_list folders)
{
    *model = (struct merged_model){.merge = merge};
    for (size_t i = 0; i < folders.count; i++)
        TRY(add_folder(model, folders.at[i]));
    const size_t wanted = adapted_weights(&merge.source->adapter);
    if (model->changed_tensors != wanted)
        return REFUSE(
            "the adapter changes %zu weights, but the model's shards hold %zu of them; run "
            "'lazylora check'",
            wanted, model->changed_tensors);
    return STATUS_OK;
}

/* Both are absolute and free of links. The caller frees. */
static char *way_between(const char *from_folder, const char *to_folder)
{
    AUTO_FREE char *from = text_printf("%s/", from_folder), *to = text_printf("%s/", to_folder);
    size_t common = 0;
    for (size_t i = 0; from[i] && from[i] == to[i]; i++)
        common = from[i] == '/' ? i + 1 : common;
    char *way = text_printf("%s", to + common);
    for (const char *slash = strchr(from + common, '/'); slash; slash = strchr(slash + 1, '/')) {
        AUTO_FREE char *rest = way;
        way = text_printf("../%s", rest);
    }
    return way;
}

static int link_file(const struct model_file *file, const char *folder)
{
    AUTO_FREE char *path = text_printf("%s/%s", folder, file->name);
    AUTO_FREE char *parent = text_printf("%s", file->path);
    AUTO_FREE char *from = realpath(folder, NULL), *to = realpath(dirname(parent), NULL);
    if (!from || !to)
        return FAIL("cannot find the way from %s to %s: %m", path, file->path);
    AUTO_FREE char *way = way_between(from, to), *target = text_printf("%s%s", way, file->name);
    if (symlink(target, path) == 0)
        return STATUS_OK;
    if (errno == EPERM || errno == ENOSYS || errno == EOPNOTSUPP)
        return REFUSE("cannot link %s: %m; put --out on a file system with symbolic links", path);
    return file_cannot_write(path);
}

/* transformers rounds the weights to this type as it loads them. */
static int state_fp32(const char *folder)
{
    static const char *const KEYS[] = {"dtype", "torch_dtype"};
    AUTO_FREE char *path = text_printf("%s/config.json", folder);
    json_auto_t *config = NULL;
    TRY(file_load_json(path, &config));
    json_t *sections[] = {config, json_object_get(config, "text_config")};
    for (size_t section = 0; section < COUNT_OF(sections); section++)
        for (size_t i = 0; i < COUNT_OF(KEYS); i++)
            if (json_object_get(sections[section], KEYS[i]))
                json_object_set_new(sections[section], KEYS[i], json_string("float32"));
    return file_publish_json(path, config);
}

int merged_model_write(struct merged_model *model, const char *folder)
{
    /* Links first, since a disk that has none should not be found out hours later. */
    for (size_t i = 0; i < model->file_count; i++)
        if (model->files[i].handling == HANDLING_LINK)
            TRY(link_file(&model->files[i], folder));
    struct merge *merge = &model->merge;
    merge->progress = progress_start("Merging");
    merge->bytes_total = model->bytes;
    merge->rounding = (struct rounding){0};
    int status = STATUS_OK;
    for (size_t i = 0; i < model->file_count && status == STATUS_OK; i++) {
        const struct model_file *file = &model->files[i];
        AUTO_FREE char *path = text_printf("%s/%s", folder, file->name);
        if (file->handling != HANDLING_LINK)
            status = merge_file(merge, file->path, path, file->handling == HANDLING_MERGE);
    }
    progress_clear(&merge->progress);
    return status == STATUS_OK && merge->widens ? state_fp32(folder) : status;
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
