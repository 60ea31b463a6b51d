#include "reader/checkpoint/missing.h"

#include "proto/util/alloc.h"
#include "reader/checkpoint/folders.h"

/* Moves *number to the next tensor that was not found. */
static bool next_missing(const struct checkpoint *checkpoint, size_t *number, struct tensor_id *id)
{
    for (; *number < tensor_number_limit(&checkpoint->shape); ++*number)
        if (checkpoint->places[*number].dtype == DTYPE_OTHER &&
            checkpoint_tensor(checkpoint, *number, id))
            return true;
    return false;
}

/* Of the first expert, in the layer of `id`. */
static bool is_missing(const struct checkpoint *checkpoint, struct tensor_id id, enum role role)
{
    const struct tensor_id first = {.layer = id.layer, .role = role, .part = id.part};
    return checkpoint_place(checkpoint, first)->dtype == DTYPE_OTHER;
}

static bool is_unusable(const struct shard *shard)
{
    return !shard->disks || shard->damage;
}

/* Without the index, any shard that we cannot look into may hold what is missing. */
static bool suspect_unusable_shards(struct checkpoint *checkpoint)
{
    bool any = false;
    for (size_t i = 0; i < checkpoint->shard_count; i++)
        if (is_unusable(&checkpoint->shards[i]))
            any = checkpoint->shards[i].needed = true;
    return any;
}

/* The real index takes seconds and 120 MB to parse, so only a faulty checkpoint's is read. */
static json_t *load_weight_map(const struct checkpoint *checkpoint)
{
    const char *folder = checkpoint_folder_with(checkpoint, INDEX_NAME);
    AUTO_FREE char *path = folder ? text_printf("%s/%s", folder, INDEX_NAME) : NULL;
    json_auto_t *index = NULL;
    if (!path || file_load_json(path, &index) != STATUS_OK)
        return NULL;
    return json_incref(json_object_get(index, "weight_map"));
}

static void explain_missing_tensors(struct checkpoint *checkpoint, struct problems *problems)
{
    size_t number = 0;
    struct tensor_id id;
    if (!next_missing(checkpoint, &number, &id))
        return;
    json_auto_t *weight_map = load_weight_map(checkpoint);
    if (!json_object_size(weight_map) && suspect_unusable_shards(checkpoint))
        return;
    for (; next_missing(checkpoint, &number, &id); number++) {
        const struct tensor_spelling *holder =
            family_spelling_of(checkpoint->shape.family, id.role);
        if (holder && (id.role != holder->role || id.expert > 0) &&
            is_missing(checkpoint, id, holder->role))
            continue; /* one message for a tensor that holds several */
        AUTO_FREE char *name = tensor_id_name(&checkpoint->shape, id);
        const char *file = json_string_value(json_object_get(weight_map, name));
        struct shard *shard = file ? folders_shard(checkpoint, file) : NULL;
        if (shard && is_unusable(shard))
            shard->needed = true;
        else if (shard)
            problem(problems, "%s/%s: tensor %s is missing; download or copy the file again",
                    checkpoint->folders[shard_first_disk(shard)].path, file, name);
        else
            problem(problems,
                    "%s: tensor %s is missing from every shard; use the config.json and the "
                    "shards of one release",
                    checkpoint->folders[0].path, name);
    }
}

/* Codes that were widened and saved without their scales being applied look just like this. */
static void refuse_idle_scales(const struct checkpoint *checkpoint, struct problems *problems)
{
    const struct shape *shape = &checkpoint->shape;
    struct tensor_id id;
    for (size_t number = PART_SCALES;
         shape_allows_fp8(shape) && number < tensor_number_limit(shape); number += PART_COUNT) {
        if (checkpoint->places[number].dtype == DTYPE_OTHER ||
            !dtype_is_plain(checkpoint->places[number - PART_SCALES].dtype))
            continue;
        tensor_numbered(shape, number, &id);
        AUTO_FREE char *name = tensor_id_name(shape, id);
        problem(
            problems,
            "%s: tensor %s belongs to a weight that is not in FP8; use the shards of one release",
            checkpoint->folders[0].path, name);
    }
}

void missing_report(struct checkpoint *checkpoint, struct problems *problems)
{
    if (checkpoint->places) {
        explain_missing_tensors(checkpoint, problems);
        refuse_idle_scales(checkpoint, problems);
    }
    for (size_t i = 0; i < checkpoint->shard_count; i++) {
        const struct shard *shard = &checkpoint->shards[i];
        if (shard->damage && (shard->needed || !checkpoint->places))
            problem(problems, "%s", shard->damage);
        else if (shard->damage)
            problem_minor(problems, "%s (the text model does not need it)", shard->damage);
        else if (shard->needed && !shard->disks)
            problem(problems,
                    "%s/%s is missing; download it, or add the folder that has it with --model",
                    checkpoint->folders[0].path, shard->name);
    }
}
