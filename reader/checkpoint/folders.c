#include "reader/checkpoint/folders.h"

#include "proto/util/alloc.h"
#include "reader/checkpoint/config.h"

#include <dirent.h>
#include <fnmatch.h>
#include <sys/stat.h>

struct shard *folders_shard(struct checkpoint *checkpoint, const char *name)
{
    for (size_t i = 0; i < checkpoint->shard_count; i++)
        if (text_equal(checkpoint->shards[i].name, name))
            return &checkpoint->shards[i];
    if (checkpoint->shard_count == SHARD_LIMIT)
        return NULL;
    checkpoint->shards =
        reallocate(checkpoint->shards, checkpoint->shard_count + 1, sizeof *checkpoint->shards);
    struct shard *shard = &checkpoint->shards[checkpoint->shard_count++];
    *shard = (struct shard){.name = text_printf("%s", name)};
    return shard;
}

static int list_shards(struct checkpoint *checkpoint, size_t disk)
{
    const char *path = checkpoint->folders[disk].path;
    DIR *folder = opendir(path);
    if (!folder)
        return REFUSE("cannot open the model's folder %s: %m; check --model, and that its disk is "
                      "mounted",
                      path);
    size_t found = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (fnmatch("model*.safetensors", entry->d_name, 0) != 0)
            continue;
        struct shard *shard = folders_shard(checkpoint, entry->d_name);
        if (shard)
            shard->disks |= 1U << disk;
        found++;
    }
    closedir(folder);
    return found ? STATUS_OK
                 : REFUSE("%s has no model*.safetensors; download them, or give --model the folder "
                          "with the shards "
                          "(in a Hugging Face cache, snapshots/REVISION)",
                          path);
}

/* From "model-00002-of-000096.safetensors" follow the names of 95 others. */
static void list_absent_shards(struct checkpoint *checkpoint)
{
    for (size_t i = 0; i < checkpoint->shard_count; i++) {
        const char *name = checkpoint->shards[i].name;
        if (fnmatch("model?(.safetensors)-+([0-9])-of-[0-9]*", name, FNM_EXTMATCH) != 0)
            continue;
        const char *tail = strstr(name, "-of-");
        const int prefix = (int)strcspn(name, "-") + 1, digits = (int)(tail - name) - prefix;
        const size_t total = strtoul(tail + strlen("-of-"), NULL, 10);
        for (size_t number = 1; number <= total && total < SHARD_LIMIT; number++) {
            AUTO_FREE char *other = text_printf("%.*s%0*zu%s", prefix, name, digits, number, tail);
            folders_shard(checkpoint, other);
        }
        return;
    }
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct shard *)a)->name, ((const struct shard *)b)->name);
}

static bool same_shape(const struct shape *a, const struct shape *b)
{
    json_auto_t *left = shape_to_json(a), *right = shape_to_json(b);
    return json_equal(left, right);
}

static bool read_config(struct checkpoint *checkpoint, const char *path, struct problems *problems)
{
    json_auto_t *config = NULL;
    struct shape shape;
    if (file_load_json(path, &config) != STATUS_OK) {
        problem(problems, "%s", error_message());
        return false;
    }
    if (!config_to_shape(config, path, &shape, problems))
        return false;
    if (!checkpoint->config) {
        checkpoint->config = json_incref(config);
        checkpoint->shape = shape;
    } else if (!same_shape(&shape, &checkpoint->shape)) {
        problem(problems, "%s differs from the config.json in %s; give only folders of one model",
                path, checkpoint_folder_with(checkpoint, "config.json"));
        return false;
    }
    return true;
}

/* One folder must have it, and any others that do must agree. */
static bool read_configs(struct checkpoint *checkpoint, struct problems *problems)
{
    bool sound = true;
    for (size_t disk = 0; disk < checkpoint->folder_count; disk++) {
        AUTO_FREE char *path = text_printf("%s/config.json", checkpoint->folders[disk].path);
        struct stat facts;
        if (lstat(path, &facts) == 0)
            sound &= read_config(checkpoint, path, problems);
    }
    if (sound && !checkpoint->config)
        problem(problems, "%s/config.json is missing; download it beside the shards",
                checkpoint->folders[0].path);
    return sound && checkpoint->config;
}

static bool take_folders(struct checkpoint_source source, struct checkpoint *checkpoint,
                         struct problems *problems)
{
    const size_t count = source.folders.count, rate_count = source.read_rates.count;
    if (count < 1 || count > FOLDER_LIMIT) {
        problem(problems, "--model is given %zu times; give from 1 to %d folders", count,
                FOLDER_LIMIT);
        return false;
    }
    if (rate_count > 1 && rate_count != count)
        problem(problems,
                "--max-read-rate is given %zu times and --model %zu; give one rate for all "
                "folders, or one for each",
                rate_count, count);
    for (size_t disk = 0; disk < count; disk++) {
        const size_t rate = rate_count > 1 ? disk : 0;
        checkpoint->folders[checkpoint->folder_count++] = (struct folder){
            text_printf("%s", source.folders.at[disk]),
            rate < rate_count ? (double)source.read_rates.at[rate] : 0,
        };
    }
    return true;
}

bool folders_list(struct checkpoint_source source, struct checkpoint *checkpoint,
                  struct problems *problems)
{
    if (!take_folders(source, checkpoint, problems))
        return false;
    /* A copy that is away is no reason to stop, if the other folders prove complete. */
    AUTO_PROBLEMS struct problems absent = problems_none();
    for (size_t disk = 0; disk < checkpoint->folder_count; disk++)
        if (list_shards(checkpoint, disk) != STATUS_OK)
            problem(&absent, "%s", error_message());
    json_array_extend(checkpoint->shard_count ? problems->warnings : problems->errors,
                      absent.errors);
    if (!checkpoint->shard_count) {
        problems->count += absent.count;
        if (checkpoint_folder_with(checkpoint, "config.json"))
            read_configs(checkpoint, problems);
        return false;
    }
    list_absent_shards(checkpoint);
    qsort(checkpoint->shards, checkpoint->shard_count, sizeof *checkpoint->shards, by_name);
    return read_configs(checkpoint, problems);
}

bool folders_describe(struct checkpoint_source source, struct checkpoint *checkpoint,
                      struct problems *problems)
{
    return take_folders(source, checkpoint, problems) && read_configs(checkpoint, problems);
}
