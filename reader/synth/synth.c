#include "reader/synth/synth.h"

#include "proto/run/ownership.h"
#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/folders.h"
#include "proto/util/quantity.h"
#include "reader/synth/described.h"
#include "reader/synth/fill.h"
#include "reader/synth/preset.h"
#include "reader/synth/vocabulary.h"
#include "reader/synth/weights.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BYTES_PER_NAME = 300 }; /* a name: in a header and in the index */

/* The whole model has the real files' names only with two more shards, which nothing reads. */
static const char *const VISION_TENSORS[] = {"mm_projector.placeholder",
                                             "vision_tower.placeholder"};

static size_t shard_count(const struct shape *shape)
{
    return shape->layers + 1 + (preset_is_whole(shape) ? COUNT_OF(VISION_TENSORS) : 0);
}

static bool is_written(const struct shape *shape, struct tensor_id id)
{
    const bool is_tied = id.role == ROLE_HEAD && shape->tied_head;
    return tensor_extent(shape, id).rows && !is_tied &&
           tensor_published_dtype(shape, id) != DTYPE_OTHER;
}

/* A tensor that holds several is added with the first of them. */
static void add_tensor(const struct shape *shape, struct tensor_id id, struct tensor_table *table)
{
    const struct tensor_spelling *holder = family_spelling_of(shape->family, id.role);
    if (!is_written(shape, id) || (holder && (id.role != holder->role || id.expert > 0)))
        return;
    size_t axes[TENSOR_AXES_LIMIT];
    const size_t axis_count = tensor_stored_axes(shape, id, holder, axes);
    AUTO_FREE char *name = tensor_id_name(shape, id);
    tensor_table_add(table, name, tensor_published_dtype(shape, id), axis_count, axes);
}

/* As the safetensors library writes them: the widest type first, then by name. */
static int in_file_order(const void *a, const void *b)
{
    const struct tensor_entry *left = a, *right = b;
    if (left->dtype != right->dtype)
        return dtype_bytes(left->dtype) > dtype_bytes(right->dtype) ? -1 : 1;
    return strcmp(left->name, right->name);
}

/* A shard for each layer, then one for the embedding and the head. */
static struct tensor_table list_shard(const struct shape *shape, size_t shard)
{
    struct tensor_table table = {0};
    for (enum role role = 0; role < ROLE_COUNT && shard <= shape->layers; role++) {
        if (role_is_outer(role) != (shard == shape->layers))
            continue;
        for (size_t expert = 0; expert < (role_is_expert(role) ? shape->experts : 1); expert++)
            for (enum tensor_part part = 0; part < PART_COUNT; part++)
                add_tensor(shape, (struct tensor_id){shard % shape->layers, expert, role, part},
                           &table);
    }
    if (shard > shape->layers)
        tensor_table_add(&table, VISION_TENSORS[shard - shape->layers - 1], DTYPE_BF16, 1,
                         (const size_t[]){0});
    if (table.count)
        qsort(table.entries, table.count, sizeof *table.entries, in_file_order);
    return table;
}

/* Returns the space that the files will take. */
static uint64_t count_bytes(struct synthesis *synthesis)
{
    const struct shape *shape = &synthesis->shape;
    uint64_t overhead = shape->vocabulary * BYTES_PER_NAME / 10;
    for (size_t number = 0; number < tensor_number_limit(shape); number++) {
        struct tensor_id id;
        if (!tensor_numbered(shape, number, &id) || !is_written(shape, id))
            continue;
        struct tensor_entry entry;
        entry.axis_count = tensor_axes(shape, id, entry.axes);
        const uint64_t bytes =
            tensor_values(&entry) * dtype_bytes(tensor_published_dtype(shape, id));
        synthesis->total_bytes += bytes;
        synthesis->solid_bytes += synthesis->hollow && weights_are_large(id) ? 0 : bytes;
        overhead += BYTES_PER_NAME;
    }
    return synthesis->solid_bytes + overhead;
}

static bool is_own_folder(const char *folder)
{
    AUTO_FREE char *path = text_printf("%s/config.json", folder);
    json_auto_t *config = NULL;
    if (file_load_json(path, &config) != STATUS_OK || !json_object_get(config, SYNTH_MARK))
        return false;
    const json_t *nested = json_object_get(config, "text_config");
    const size_t size = field_size(nested ? nested : config, "vocab_size");
    return vocabulary_is_own(size, folder);
}

/* Visits the files of an earlier model, apart from its config, and returns the space they take. */
static uint64_t earlier_files(const char *folder, bool removes, size_t *count)
{
    static const char pattern[] =
        "@(model-+([0-9])-of-+([0-9]).safetensors?(.partial)|model.safetensors.index.json|"
        "tiktoken.model|tokenizer_config.json)";
    uint64_t bytes = 0;
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        struct stat facts;
        if (fnmatch(pattern, entry->d_name, FNM_EXTMATCH) != 0 ||
            fstatat(dirfd(listing), entry->d_name, &facts, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        bytes += (uint64_t)facts.st_blocks * S_BLKSIZE;
        ++*count;
        if (removes)
            unlinkat(dirfd(listing), entry->d_name, 0);
    }
    if (listing)
        closedir(listing);
    return bytes;
}

static int make_room(const char *folder, const char *config_path, uint64_t needed, bool hollow)
{
    TRY(ownership_check_folder("out", folder));
    AUTO_FREE char *single = text_printf("%s/model.safetensors", folder);
    size_t earlier = path_is_taken(config_path);
    const uint64_t room = folder_free_bytes(folder) + earlier_files(folder, false, &earlier);
    if (path_is_taken(single) || (earlier && !is_own_folder(folder)))
        return REFUSE("%s holds a model's files that synth did not write; give --out a new folder",
                      folder);
    if (needed > room)
        return REFUSE("%s has %s free, but this model needs %s; ask for fewer --layers or "
                      "--experts%s",
                      folder, quantity_bytes((double)room).text,
                      quantity_bytes((double)needed).text, hollow ? "" : ", or for --hollow");
    earlier_files(folder, true, &earlier);
    return folder_create(folder);
}

/* The index is written as it goes: as a JSON tree the real one would take 120 MB. */
static int write_shard(struct synthesis *synthesis, const char *folder, size_t shard, FILE *index)
{
    AUTO_FREE char *name =
        text_printf("model-%05zu-of-%06zu.safetensors", shard + 1, shard_count(&synthesis->shape));
    AUTO_FREE char *path = text_printf("%s/%s", folder, name);
    struct tensor_table table = list_shard(&synthesis->shape, shard);
    for (size_t i = 0; i < table.count; i++)
        fprintf(index, "%s\n    \"%s\": \"%s\"", shard || i ? "," : "", table.entries[i].name,
                name);
    const int status = fill_shard(synthesis, path, &table);
    tensor_table_free(&table);
    return status;
}

static int write_shards(struct synthesis *synthesis, const char *folder,
                        const struct staged_file *index_file)
{
    FILE *index = fopen(index_file->partial_path, "we");
    if (!index)
        return file_cannot_write(index_file->path);
    fprintf(index, "{\n  \"metadata\": {\"total_size\": %ju},\n  \"weight_map\": {",
            (uintmax_t)synthesis->total_bytes);
    int status = STATUS_OK;
    for (size_t shard = 0; shard < shard_count(&synthesis->shape) && status == STATUS_OK; shard++)
        status = write_shard(synthesis, folder, shard, index);
    progress_clear(&synthesis->progress);
    fputs("\n  }\n}\n", index);
    if ((ferror(index) | fclose(index)) != 0 && status == STATUS_OK)
        return file_cannot_write(index_file->path);
    return status;
}

int synth_write(const struct synth_flags *flags, json_t **result)
{
    const char *folder = flags->out;
    struct synthesis synthesis = {
        .seed = flags->seed, .hollow = flags->hollow, .progress = progress_start("synth")};
    json_auto_t *config = NULL;
    if (synth_is_described(flags)) {
        TRY(described_config(flags, &config, &synthesis.shape));
    } else {
        TRY(preset_shape(flags, &synthesis.shape));
        config = preset_config(&synthesis.shape, flags);
    }
    AUTO_FREE char *config_path = text_printf("%s/config.json", folder);
    TRY(make_room(folder, config_path, count_bytes(&synthesis), synthesis.hollow));

    /* The config comes first: it marks the folder as ours, should this be interrupted. */
    TRY(file_publish_json(config_path, config));
    TRY(vocabulary_write(synthesis.shape.vocabulary, folder));
    AUTO_FREE char *index_path = text_printf("%s/model.safetensors.index.json", folder);
    struct staged_file index;
    TRY(staged_open(&index, index_path));
    TRY(staged_finish(&index, write_shards(&synthesis, folder, &index)));

    *result = json_pack("{s:s}", "out", folder);
    field_set_size(*result, "layers", synthesis.shape.layers);
    field_set_size(*result, "shards", shard_count(&synthesis.shape));
    field_set_size(*result, "bytes", synthesis.total_bytes);
    field_set_size(*result, "bytes_written", synthesis.solid_bytes);
    return STATUS_OK;
}
