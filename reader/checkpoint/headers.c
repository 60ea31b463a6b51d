#include "reader/checkpoint/headers.h"

#include "proto/util/alloc.h"
#include "proto/util/progress.h"
#include "reader/checkpoint/shard.h"

#include <malloc.h>
#include <pthread.h>

enum { PARSERS = 2 }; /* each holds one header, about 7 MB when parsed */

struct parser {
    const struct checkpoint *checkpoint;
    struct shard *shard;
    struct tensor_table table;
    pthread_t thread;
    bool threaded;
};

static int compare_copy(const char *path, const char *first_path, const struct shard *first)
{
    struct shard copy = {0};
    struct tensor_table table;
    const int status = shard_examine(path, &copy, &table);
    tensor_table_free(&table);
    TRY(status);
    if (copy.bytes != first->bytes || copy.digest != first->digest)
        return REFUSE("%s differs from its copy %s; find the damaged one with 'lazylora check "
                      "--deep', or give only folders of one model",
                      path, first_path);
    return STATUS_OK;
}

static int examine_copies(struct parser *parser)
{
    const struct checkpoint *checkpoint = parser->checkpoint;
    struct shard *shard = parser->shard;
    AUTO_FREE char *first_path = checkpoint_path(checkpoint, shard_first_disk(shard), shard);
    TRY(shard_examine(first_path, shard, &parser->table));
    for (size_t disk = shard_first_disk(shard) + 1; disk < checkpoint->folder_count; disk++) {
        AUTO_FREE char *path = checkpoint_path(checkpoint, disk, shard);
        if (shard_is_on(shard, disk))
            TRY(compare_copy(path, first_path, shard));
    }
    return STATUS_OK;
}

static void *parse(void *argument)
{
    struct parser *parser = argument;
    if (parser->shard->disks && examine_copies(parser) != STATUS_OK)
        parser->shard->damage = text_printf("%s", error_message());
    return NULL;
}

/* Axes of 1 do not count: releases differ in them, and the bytes are the same. */
static bool same_axes(const struct tensor_entry *entry, size_t count, const size_t *axes)
{
    size_t found = 0, wanted = 0;
    for (;; found++, wanted++) {
        while (found < entry->axis_count && entry->axes[found] == 1)
            found++;
        while (wanted < count && axes[wanted] == 1)
            wanted++;
        if (found == entry->axis_count || wanted == count)
            return found == entry->axis_count && wanted == count;
        if (entry->axes[found] != axes[wanted])
            return false;
    }
}

static size_t stacked_experts(const struct shape *shape, const struct tensor_spelling *spelling)
{
    return spelling && spelling->stacks_experts ? shape->experts : 1;
}

static int check_type(const struct shape *shape, struct tensor_id id,
                      const struct tensor_entry *entry)
{
    const enum dtype packing = id.part == PART_BIAS ? DTYPE_OTHER : role_packing(shape, id.role);
    const enum dtype needed = packing == DTYPE_MXFP4   ? DTYPE_U8
                              : id.part == PART_SCALES ? DTYPE_BF16
                                                       : DTYPE_I32;
    const bool may_be_fp8 = id.part == PART_VALUES && role_may_be_fp8(shape, id.role) &&
                            tensor_extent(shape, id).columns % MXFP4_GROUP == 0;
    if (packing ? entry->dtype == needed
                : dtype_is_plain(entry->dtype) || (may_be_fp8 && entry->dtype == DTYPE_F8_E4M3))
        return STATUS_OK;
    return REFUSE("tensor %s has the type %s, where %s%s is needed", entry->name,
                  dtype_name(entry->dtype), may_be_fp8 ? "F8_E4M3, " : "",
                  packing ? dtype_name(needed) : "BF16, F16 or F32");
}

static int check_entry(const struct shape *shape, struct tensor_id id,
                       const struct tensor_spelling *spelling, const struct tensor_entry *entry)
{
    TRY(check_type(shape, id, entry));
    if (id.part == PART_SCALES && shape->fp8_blocks && spelling && spelling->role_count > 1 &&
        role_extent(shape, id.layer, id.role).rows % FP8_GROUP)
        return REFUSE("tensor %s has blocks that span two matrices", entry->name);
    size_t axes[TENSOR_AXES_LIMIT];
    const size_t count = tensor_stored_axes(shape, id, spelling, axes);
    const bool is_unpadded = id.role == ROLE_A_LOG && same_axes(entry, 1, &shape->kda_heads);
    if (same_axes(entry, count, axes) || is_unpadded)
        return STATUS_OK;
    AUTO_FREE char *found = tensor_shape_text(entry->axis_count, entry->axes);
    AUTO_FREE char *wanted = tensor_shape_text(count, axes);
    return REFUSE("tensor %s has the shape %s, where config.json implies %s", entry->name, found,
                  wanted);
}

/* Places each matrix that the entry holds, from `first` on. */
static int place_parts(struct checkpoint *checkpoint, size_t shard,
                       const struct tensor_entry *entry, struct tensor_id first,
                       const struct tensor_spelling *spelling)
{
    const struct shape *shape = &checkpoint->shape;
    /* Even a tensor of an unknown type counts as found, so that it is reported only once. */
    struct tensor_place next = {entry->offset, (uint32_t)shard,
                                entry->dtype == DTYPE_OTHER ? DTYPE_U8 : entry->dtype};
    const size_t roles = spelling ? spelling->role_count : 1;
    for (size_t part = 0; part < stacked_experts(shape, spelling) * roles; part++) {
        const struct tensor_id id = {first.layer, first.expert + part / roles,
                                     (enum role)(first.role + part % roles), first.part};
        struct tensor_place *place = checkpoint_place(checkpoint, id);
        if (place->dtype != DTYPE_OTHER)
            return REFUSE("tensor %s is also in %s", entry->name,
                          checkpoint->shards[place->shard].name);
        *place = next;
        const struct extent extent = tensor_extent(shape, id);
        next.offset += extent.rows * extent.columns * dtype_bytes(next.dtype);
    }
    return STATUS_OK;
}

static int enter_tensor(struct checkpoint *checkpoint, size_t shard,
                        const struct tensor_entry *entry)
{
    struct tensor_id id;
    const struct tensor_spelling *spelling = tensor_spelling_of(&checkpoint->shape, entry->name);
    const enum name_kind kind = tensor_id_parse(&checkpoint->shape, entry->name, &id);
    if (kind == NAME_FOREIGN)
        return STATUS_OK;
    if (kind == NAME_UNEXPECTED)
        return REFUSE("tensor %s has no place in the model that config.json describes",
                      entry->name);
    TRY(place_parts(checkpoint, shard, entry, id, spelling));
    checkpoint->shards[shard].needed = true;
    return check_entry(&checkpoint->shape, id, spelling, entry);
}

void headers_tie_head(struct checkpoint *checkpoint)
{
    if (!checkpoint->places || !checkpoint->shape.tied_head)
        return;
    struct tensor_place *head = checkpoint_place(checkpoint, (struct tensor_id){.role = ROLE_HEAD});
    struct tensor_place *table =
        checkpoint_place(checkpoint, (struct tensor_id){.role = ROLE_EMBEDDING});
    if (head->dtype == DTYPE_OTHER)
        *head = *table;
    else if (table->dtype == DTYPE_OTHER)
        *table = *head;
}

static void enter_shard(struct checkpoint *checkpoint, size_t index,
                        const struct tensor_table *table, struct problems *problems)
{
    const struct shard *shard = &checkpoint->shards[index];
    for (size_t i = 0; i < table->count && checkpoint->places; i++)
        if (enter_tensor(checkpoint, index, &table->entries[i]) != STATUS_OK)
            problem(problems, "%s/%s: %s; use the config.json and the shards of one release",
                    checkpoint->folders[shard_first_disk(shard)].path, shard->name,
                    error_message());
}

static void start_parser(struct checkpoint *checkpoint, size_t shard, struct parser *parser)
{
    if (shard >= checkpoint->shard_count)
        return;
    *parser = (struct parser){.checkpoint = checkpoint, .shard = &checkpoint->shards[shard]};
    parser->threaded = pthread_create(&parser->thread, NULL, parse, parser) == 0;
    if (!parser->threaded)
        parse(parser);
}

void headers_read(struct checkpoint *checkpoint, struct problems *problems)
{
    struct parser parsers[PARSERS] = {0};
    struct progress progress = progress_start("opening the model");
    for (size_t shard = 0; shard < PARSERS; shard++)
        start_parser(checkpoint, shard, &parsers[shard]);
    for (size_t shard = 0; shard < checkpoint->shard_count; shard++) {
        progress_update(&progress, (double)shard / (double)checkpoint->shard_count,
                        checkpoint->shards[shard].name);
        struct parser *parser = &parsers[shard % PARSERS];
        if (parser->threaded)
            pthread_join(parser->thread, NULL);
        struct tensor_table table = parser->table;
        start_parser(checkpoint, shard + PARSERS, parser);
        enter_shard(checkpoint, shard, &table, problems);
        tensor_table_free(&table);
    }
    headers_tie_head(checkpoint);
    progress_clear(&progress);
    malloc_trim(0);
}
