#include "reader/trunk/pack.h"

#include "proto/util/alloc.h"
#include "proto/util/folders.h"
#include "proto/util/progress.h"
#include "proto/util/quantity.h"
#include "reader/checkpoint/shard.h"
#include "reader/checkpoint/trunk.h"
#include "reader/checkpoint/zeros.h"
#include "reader/trunk/origin.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum { BLOCK_BYTES = 8 << 20 };

/* Where a tensor begins in some file. */
struct spot {
    int fd;
    const char *path;
    uint64_t offset;
};

static size_t sum_count(const struct shape *shape, struct tensor_id id)
{
    return tensor_extent(shape, id).rows / trunk_rows_per_sum(shape, id);
}

/* The advice starts the write, and keeps a hundred gigabytes out of the page cache. */
static int move_block(const struct spot *from, const struct spot *to, uint64_t at, uint8_t *block,
                      size_t bytes)
{
    TRY(shard_read(from->fd, block, bytes, from->offset + at, from->path));
    posix_fadvise(from->fd, (off_t)(from->offset + at), (off_t)bytes, POSIX_FADV_DONTNEED);
    if (!to)
        return STATUS_OK;
    TRY(file_write_at(to->fd, block, bytes, to->offset + at, to->path));
    posix_fadvise(to->fd, 0, 0, POSIX_FADV_DONTNEED);
    return STATUS_OK;
}

/* Reads the tensor and computes its sums, copying it on the way unless `to` is NULL. */
static int pass_over(const struct checkpoint *checkpoint, struct tensor_id id,
                     const struct spot *from, const struct spot *to, uint64_t *sums)
{
    const struct extent extent = tensor_extent(&checkpoint->shape, id);
    const size_t row_bytes = extent.columns * dtype_bytes(checkpoint_place(checkpoint, id)->dtype);
    const size_t block_rows = size_min(extent.rows, divide_up(BLOCK_BYTES, row_bytes));
    const size_t rows_per_sum = trunk_rows_per_sum(&checkpoint->shape, id);
    AUTO_FREE uint8_t *block = allocate(block_rows, row_bytes);
    XXH3_state_t *state = XXH3_createState();
    int status = state ? STATUS_OK : FAIL("out of memory; close other programs");
    for (size_t row = 0; row < extent.rows && status == STATUS_OK; row++) {
        const size_t bytes = size_min(block_rows, extent.rows - row) * row_bytes;
        if (row % block_rows == 0)
            status = move_block(from, to, row * row_bytes, block, bytes);
        if (row % block_rows == 0 && status == STATUS_OK)
            status = zeros_check(checkpoint, id, row, block, bytes, from->path);
        if (row % rows_per_sum == 0)
            XXH3_64bits_reset(state);
        XXH3_64bits_update(state, block + row % block_rows * row_bytes, row_bytes);
        if ((row + 1) % rows_per_sum == 0)
            sums[row / rows_per_sum] = XXH3_64bits_digest(state);
    }
    XXH3_freeState(state);
    return status;
}

static bool is_sound(const struct checkpoint *checkpoint, struct tensor_id id,
                     const struct spot *spot, const uint64_t *stored)
{
    const size_t count = sum_count(&checkpoint->shape, id);
    AUTO_FREE uint64_t *found = allocate(count, sizeof *found);
    return stored[0] != 0 && pass_over(checkpoint, id, spot, NULL, found) == STATUS_OK &&
           memcmp(found, stored, count * sizeof *found) == 0;
}

/* Nothing is synced on the way: what an earlier attempt wrote counts only if it reads back. */
static int pack_tensor(const struct checkpoint *checkpoint, struct tensor_id id,
                       const struct spot *data, const struct tensor_entry *sums_entry, bool *copied)
{
    AUTO_FREE uint64_t *sums = allocate(sums_entry->bytes, 1);
    TRY(file_read_at(data->fd, sums, sums_entry->bytes, sums_entry->offset, data->path));
    *copied = !is_sound(checkpoint, id, data, sums);
    if (!*copied)
        return STATUS_OK;
    const struct tensor_place *place = checkpoint_place(checkpoint, id);
    const struct shard *shard = &checkpoint->shards[place->shard];
    AUTO_FREE char *path = checkpoint_path(checkpoint, shard_first_disk(shard), shard);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return FAIL("cannot open %s: %m; check its disk and run the command again", path);
    TRY(pass_over(checkpoint, id, &(struct spot){fd, path, place->offset}, data, sums));
    return file_write_at(data->fd, sums, sums_entry->bytes, sums_entry->offset, data->path);
}

/* All the sums, then the tensors in the same order. */
static struct tensor_table list_trunk(const struct checkpoint *checkpoint, uint64_t *bytes)
{
    const struct shape *shape = &checkpoint->shape;
    struct tensor_table table = {.metadata = trunk_metadata(checkpoint)};
    const size_t limit = tensor_dense_limit(shape);
    for (size_t number = 0; number < 2 * limit; number++) {
        struct tensor_id id;
        if (!checkpoint_tensor(checkpoint, number < limit ? number : number - limit, &id))
            continue;
        AUTO_FREE char *name = tensor_id_name(shape, id);
        AUTO_FREE char *sums_name = text_printf("%s" TRUNK_SUM_SUFFIX, name);
        const struct extent extent = tensor_extent(shape, id);
        if (number < limit) {
            tensor_table_add(&table, sums_name, DTYPE_I64, 1, (size_t[]){sum_count(shape, id)});
            continue;
        }
        tensor_table_add(&table, name, checkpoint_place(checkpoint, id)->dtype, 2,
                         (size_t[]){extent.rows, extent.columns});
        *bytes += table.entries[table.count - 1].bytes;
    }
    return table;
}

static int pack_all(const struct checkpoint *checkpoint, int fd, const char *path,
                    struct tensor_table *table, struct packed *packed)
{
    struct progress progress = progress_start("trunk");
    const size_t count = table->count / 2;
    int status = STATUS_OK;
    for (size_t i = 0; i < count && status == STATUS_OK; i++) {
        const struct tensor_entry *entry = &table->entries[count + i];
        progress_update(&progress, (double)entry->offset / (double)table->file_bytes, entry->name);
        struct tensor_id id;
        tensor_id_parse(&checkpoint->shape, entry->name, &id);
        bool copied = false;
        status = pack_tensor(checkpoint, id, &(struct spot){fd, path, entry->offset},
                             &table->entries[i], &copied);
        packed->copied += copied ? entry->bytes : 0;
    }
    progress_clear(&progress);
    return status == STATUS_OK && fsync(fd) != 0 ? file_cannot_write(path) : status;
}

enum owner { OWNER_UNKNOWN, OWNER_THIS_MODEL, OWNER_OTHER };

static enum owner owner_of(const char *path, const json_t *metadata)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct tensor_table table;
    if (fd < 0 || safetensors_read_table(fd, path, &table) != STATUS_OK)
        return OWNER_UNKNOWN;
    const bool is_same = json_equal(table.metadata, metadata);
    tensor_table_free(&table);
    return is_same ? OWNER_THIS_MODEL : OWNER_OTHER;
}

static int check_space(const char *path, const char *folder, uint64_t bytes)
{
    struct stat facts;
    const uint64_t taken = stat(path, &facts) == 0 ? (uint64_t)facts.st_blocks * S_BLKSIZE : 0;
    const uint64_t room = folder_free_bytes(folder) + taken;
    if (bytes <= room)
        return STATUS_OK;
    return REFUSE("%s has room for %s, but the trunk takes %s; free some space, or do without: "
                  "in large steps a trunk saves little",
                  folder, quantity_bytes((double)room).text, quantity_bytes((double)bytes).text);
}

/* The header shows whose file it is, so no power cut may leave the name without it. */
static int begin_file(const char *path, struct tensor_table *table)
{
    struct staged_file file;
    TRY(staged_open(&file, path));
    return staged_finish(&file, safetensors_write_table(file.fd, path, table));
}

static int pack_into(const struct checkpoint *checkpoint, const char *folder,
                     struct tensor_table *table, struct packed *packed)
{
    AUTO_FREE char *final_path = text_printf("%s/" TRUNK_NAME, folder);
    AUTO_FREE char *partial_path = text_printf("%s.partial", final_path);
    const enum owner owner = owner_of(final_path, table->metadata);
    if (owner == OWNER_OTHER)
        return REFUSE("%s is a trunk from another model or version; delete it, or give --out "
                      "another folder",
                      final_path);
    /* Its own checksums cannot show that a shard has since been mended. */
    if (owner == OWNER_THIS_MODEL && trunk_is_older_than_shards(checkpoint, final_path) &&
        rename(final_path, partial_path) != 0)
        return file_cannot_write(final_path);
    const char *path =
        owner == OWNER_THIS_MODEL && file_exists(final_path) ? final_path : partial_path;
    const bool goes_on = owner_of(path, table->metadata) == OWNER_THIS_MODEL &&
                         !trunk_is_older_than_shards(checkpoint, path);
    TRY(check_space(path, folder, packed->bytes));
    if (!goes_on)
        TRY(begin_file(path, table));
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return REFUSE("cannot write %s: %m; give --out another folder", path);
    if (goes_on)
        TRY(safetensors_write_table(fd, path, table));
    TRY(pack_all(checkpoint, fd, path, table, packed));
    if (rename(path, final_path) != 0)
        return file_cannot_write(final_path);
    return folder_sync(folder);
}

int trunk_pack(const struct checkpoint *checkpoint, const char *folder, struct packed *packed)
{
    *packed = (struct packed){0};

    TRY(folder_create(folder));
    AUTO_CLOSE int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return REFUSE("another process is packing a trunk in %s; let it finish", folder);
    struct tensor_table table = list_trunk(checkpoint, &packed->bytes);
    const int status = pack_into(checkpoint, folder, &table, packed);
    tensor_table_free(&table);
    return status;
}

void trunk_audit(const struct checkpoint *checkpoint, struct problems *problems)
{
    const struct shard *trunk = &checkpoint->shards[checkpoint->shard_count - 1];
    AUTO_FREE char *path = checkpoint_path(checkpoint, shard_first_disk(trunk), trunk);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct progress progress = progress_start("check");
    for (size_t number = 0; number < tensor_dense_limit(&checkpoint->shape); number++) {
        struct tensor_id id;
        if (!checkpoint_tensor(checkpoint, number, &id))
            continue;
        const struct spot spot = {fd, path, checkpoint->places[number].offset};
        progress_update(&progress, (double)spot.offset / (double)trunk->bytes, TRUNK_NAME);
        if (is_sound(checkpoint, id, &spot, checkpoint->trunk_sums[number]))
            continue;
        trunk_damaged(checkpoint, id);
        problem(problems, "%s", error_message());
    }
    progress_clear(&progress);
}

int trunk_compare_tensor(const struct checkpoint *model, struct tensor_id id, const uint64_t *sums,
                         bool *same)
{
    const struct tensor_place *place = checkpoint_place(model, id);
    const struct shard *shard = &model->shards[place->shard];
    AUTO_FREE char *path = checkpoint_path(model, shard_first_disk(shard), shard);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return FAIL("cannot open %s: %m; check its disk and run the command again", path);
    const size_t count = sum_count(&model->shape, id);
    AUTO_FREE uint64_t *found = allocate(count, sizeof *found);
    TRY(pass_over(model, id, &(struct spot){fd, path, place->offset}, NULL, found));
    *same = memcmp(found, sums, count * sizeof *found) == 0;
    return STATUS_OK;
}
