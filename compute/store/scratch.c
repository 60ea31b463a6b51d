#include "compute/store/scratch.h"

#include "compute/kernels/rowwise.h"
#include "compute/kernels/team.h"
#include "compute/profile.h"
#include "proto/formats/versions.h"
#include "proto/util/alloc.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"
#include "proto/util/resources.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum {
    TASK_BYTES = 256 << 10,
    OPEN_FILE_LIMIT = 128,
    FOLDERS_IN_USE = 4 /* a sweep, the cache, recall, references */
};

static const struct {
    const char *name;
    bool is_activation;
} SHEETS[SHEET_KINDS] = {
    [SHEET_STREAM] = {"stream", true},
    [SHEET_ROUTES] = {"routes", false},
    [SHEET_ROUTED_SUM] = {"routed-sum", true},
    [SHEET_GRADIENT] = {"gradient", false},
    [SHEET_MIX_GRADIENT] = {"mix-gradient", true},
    [SHEET_MIX_FACTORS] = {"mix-factors", false},
    [SHEET_MIX_PROBE] = {"mix-probe", false},
    [SHEET_BANK_GRADIENT] = {"bank-gradient", false},
    [SHEET_RESUME_POINT] = {"mark", false},
    [SHEET_STATE] = {"state", false},
    [SHEET_CACHED] = {"sequence", true},
    [SHEET_STATE_GRADIENT] = {"state-gradient", false},
    [SHEET_GROUP_GRADIENT] = {"group-gradient", false},
    [SHEET_REFERENCE] = {"scores", false},
    [SHEET_OUTCOME] = {"outcome", false},
};

size_t scratch_row_bytes(enum sheet sheet, size_t width, bool bf16_activations)
{
    const bool in_bf16 = bf16_activations && SHEETS[sheet].is_activation;
    return width * (in_bf16 ? sizeof(uint16_t) : sizeof(float)) + sizeof(XXH64_hash_t);
}

static char *path_of(const struct scratch *scratch, enum sheet sheet, size_t index)
{
    return text_printf("%s/%s.%zu", scratch->folder, SHEETS[sheet].name, index);
}

uint64_t scratch_file_bytes(const struct scratch *scratch, enum sheet sheet, size_t index)
{
    AUTO_FREE char *path = path_of(scratch, sheet, index);
    struct stat facts;
    return stat(path, &facts) == 0 ? (uint64_t)facts.st_size : 0;
}

static struct sheet_file *list_add(struct sheet_list *list, struct sheet_file file)
{
    list->items = reallocate(list->items, list->count + 1, sizeof *list->items);
    list->items[list->count] = file;
    return &list->items[list->count++];
}

int scratch_open(struct scratch *scratch, const char *parent, const char *name)
{
    *scratch = (struct scratch){.folder = text_printf("%s/%s", parent, name)};
    return folder_create(scratch->folder);
}

void scratch_close(struct scratch *scratch)
{
    scratch_settle(scratch, false);
    free(scratch->folder);
    free(scratch->open.items);
    free(scratch->retired.items);
    free(scratch->buffers);
    *scratch = (struct scratch){0};
}

static int cannot_write(const char *path)
{
    return FAIL("cannot write %s: %m; make room there, or choose another --scratch, and run the "
                "command again",
                path);
}

static int lost(const char *path, const char *how)
{
    error_set("scratch file %s %s", path, how);
    return STATUS_SCRATCH_LOST;
}

/* One call's rows, moved between memory and a file by the whole team. */
struct sheet_transfer {
    struct scratch *scratch;
    enum sheet sheet;
    size_t index, first_row;
    struct rows rows;
    bool writing;
    int fd;
    size_t row_bytes, rows_per_task;
    atomic_int failure; /* an errno */
};

static int open_file(struct sheet_transfer *transfer)
{
    struct sheet_list *files = &transfer->scratch->open;
    struct sheet_file *file = NULL;
    for (size_t i = 0; i < files->count; i++)
        if (files->items[i].sheet == transfer->sheet && files->items[i].index == transfer->index)
            file = &files->items[i];
    if (!file) {
        if (files->count >= size_min(OPEN_FILE_LIMIT, open_files_spare() / FOLDERS_IN_USE))
            TRY(scratch_settle(transfer->scratch, transfer->scratch->lookahead_rows > 0));
        AUTO_FREE char *path = path_of(transfer->scratch, transfer->sheet, transfer->index);
        const int fd = open(path, O_RDWR | O_CLOEXEC | (transfer->writing ? O_CREAT : 0), 0600);
        if (fd < 0)
            return transfer->writing && errno != ENOENT ? cannot_write(path)
                                                        : lost(path, "is gone");
        file = list_add(files, (struct sheet_file){transfer->sheet, transfer->index, fd, false});
    }
    file->written |= transfer->writing;
    transfer->fd = file->fd;
    return STATUS_OK;
}

/* It covers the version, so files of another read as lost, and the step is redone. */
static XXH64_hash_t checksum(const struct sheet_transfer *transfer, size_t row,
                             const uint8_t *stored)
{
    const uint64_t place[] = {SCRATCH_FORMAT,
                              transfer->sheet == SHEET_RESUME_POINT ? 0 : transfer->scratch->salt,
                              transfer->sheet, transfer->index, transfer->first_row + row};
    return XXH3_64bits_withSeed(stored, transfer->row_bytes - sizeof(XXH64_hash_t),
                                XXH3_64bits(place, sizeof place));
}

/* Returns whether the row's checksum holds. */
static bool convert_row(const struct sheet_transfer *transfer, size_t row, uint8_t *stored)
{
    float *values = row_at(transfer->rows, row);
    const size_t width = transfer->rows.width, payload = transfer->row_bytes - sizeof(XXH64_hash_t);
    const bool in_bf16 = payload < width * sizeof(float);
    if (transfer->writing && in_bf16)
        vector_to_bf16(stored, values, width);
    else if (transfer->writing)
        memcpy(stored, values, payload);
    if (in_bf16)
        vector_from_bf16(values, stored, width);
    else if (!transfer->writing)
        memcpy(values, stored, payload);
    const XXH64_hash_t sum = checksum(transfer, row, stored);
    if (transfer->writing)
        memcpy(stored + payload, &sum, sizeof sum);
    return memcmp(stored + payload, &sum, sizeof sum) == 0;
}

static void transfer_some(void *context, size_t task, size_t worker)
{
    struct sheet_transfer *transfer = context;
    const size_t first = task * transfer->rows_per_task, row_bytes = transfer->row_bytes;
    const size_t count = size_min(transfer->rows_per_task, transfer->rows.count - first);
    const uint64_t offset = (transfer->first_row + first) * row_bytes;
    uint8_t *buffer = transfer->scratch->buffers + worker * transfer->scratch->buffer_bytes;
    bool sound = transfer->writing ||
                 file_read_at(transfer->fd, buffer, count * row_bytes, offset, "") == STATUS_OK;
    for (size_t row = 0; sound && row < count; row++)
        sound = convert_row(transfer, first + row, buffer + row * row_bytes);
    if (!sound)
        transfer->failure = EBADMSG;
    else if (transfer->writing &&
             file_write_at(transfer->fd, buffer, count * row_bytes, offset, ""))
        transfer->failure = errno ? errno : EIO;
}

static void advise(const struct sheet_transfer *transfer)
{
    const size_t ahead = transfer->scratch->lookahead_rows;
    const off_t offset = (off_t)(transfer->first_row * transfer->row_bytes);
    const off_t bytes = (off_t)(transfer->rows.count * transfer->row_bytes);
    if (ahead && transfer->writing) {
        sync_file_range(transfer->fd, offset, bytes, SYNC_FILE_RANGE_WRITE);
    } else if (ahead) {
        /* The backward reads each chunk twice, so only what lies a chunk behind is dropped. */
        const off_t distance = (off_t)(ahead * transfer->row_bytes);
        posix_fadvise(transfer->fd, offset + distance, bytes, POSIX_FADV_WILLNEED);
        if (offset > distance)
            posix_fadvise(transfer->fd, 0, offset - distance, POSIX_FADV_DONTNEED);
    }
}

static int run_transfer(struct sheet_transfer *transfer)
{
    struct scratch *scratch = transfer->scratch;
    if (!transfer->rows.count)
        return STATUS_OK;
    TRY(open_file(transfer));
    transfer->row_bytes =
        scratch_row_bytes(transfer->sheet, transfer->rows.width, scratch->bf16_activations);
    transfer->rows_per_task = size_max(1, TASK_BYTES / transfer->row_bytes);
    if (scratch->buffer_bytes < transfer->row_bytes) {
        scratch->buffer_bytes = size_max(TASK_BYTES, transfer->row_bytes);
        scratch->buffers = reallocate(scratch->buffers, team_size(), scratch->buffer_bytes);
    }
    team_run(divide_up(transfer->rows.count, transfer->rows_per_task), transfer_some, transfer);
    advise(transfer);
    scratch->bytes_written += transfer->writing ? transfer->rows.count * transfer->row_bytes : 0;
    profile_charge(ACTIVITY_SCRATCH);
    if (!transfer->failure)
        return STATUS_OK;
    AUTO_FREE char *path = path_of(scratch, transfer->sheet, transfer->index);
    errno = transfer->failure;
    return transfer->writing ? cannot_write(path) : lost(path, "is damaged");
}

int scratch_read(struct scratch *scratch, enum sheet sheet, size_t index, size_t first_row,
                 struct rows rows)
{
    return run_transfer(
        &(struct sheet_transfer){scratch, sheet, index, first_row, rows, .writing = false});
}

int scratch_write(struct scratch *scratch, enum sheet sheet, size_t index, size_t first_row,
                  struct rows rows)
{
    return run_transfer(
        &(struct sheet_transfer){scratch, sheet, index, first_row, rows, .writing = true});
}

static int sync_file(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts, (void)place;
    AUTO_CLOSE int fd = kind == FTW_F ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    return fd >= 0 && fdatasync(fd) != 0;
}

int scratch_settle(struct scratch *scratch, bool durable)
{
    int status = STATUS_OK;
    if (durable && scratch->has_unsynced && nftw(scratch->folder, sync_file, 1, FTW_PHYS) != 0)
        status = cannot_write(scratch->folder);
    scratch->has_unsynced &= !durable;
    for (size_t i = 0; i < scratch->open.count; i++) {
        const struct sheet_file *file = &scratch->open.items[i];
        scratch->has_unsynced |= !durable && file->written;
        if (durable && file->written && fdatasync(file->fd) != 0)
            status = cannot_write(scratch->folder);
        if (scratch->lookahead_rows) /* all but the start, which the next layer needs at once */
            posix_fadvise(file->fd, 32 << 20, 0, POSIX_FADV_DONTNEED);
        close(file->fd);
    }
    scratch->open.count = 0;
    return status == STATUS_OK && durable ? folder_sync(scratch->folder) : status;
}

void scratch_retire(struct scratch *scratch, enum sheet sheet, size_t index)
{
    list_add(&scratch->retired, (struct sheet_file){.sheet = sheet, .index = index});
}

void scratch_purge(struct scratch *scratch)
{
    for (size_t i = 0; i < scratch->retired.count; i++) {
        AUTO_FREE char *path =
            path_of(scratch, scratch->retired.items[i].sheet, scratch->retired.items[i].index);
        unlink(path);
    }
    scratch->retired.count = 0;
}

int scratch_clear(struct scratch *scratch)
{
    scratch_settle(scratch, false);
    scratch->retired.count = 0;
    scratch->has_unsynced = false;
    TRY(folder_remove(scratch->folder));
    return folder_create(scratch->folder) ? STATUS_FAILED : STATUS_OK;
}
