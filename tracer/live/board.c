#include "tracer/live/board.h"

#include "proto/util/alloc.h"
#include "proto/util/clock.h"
#include "proto/util/cursor.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"
#include "tensorboard.pb-c.h"
#include "tracer/run/journal.h"

#include <dirent.h>
#include <fcntl.h>
#include <glib.h>
#include <math.h>
#include <unistd.h>

#define NAME_START "events.out.tfevents."
#define NAME_END ".lazylora"

enum { SESSION_START = 1 };

/* CRC-32C, rotated and offset as a TFRecord has it. */
static uint32_t masked_crc(const void *data, size_t bytes)
{
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < bytes; i++) {
        crc ^= ((const uint8_t *)data)[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0x82F63B78U : 0);
    }
    crc = ~crc;
    return (crc >> 15 | crc << 17) + 0xA282EAD8U;
}

static void add_checked(GByteArray *records, const void *data, size_t bytes)
{
    const uint32_t crc = masked_crc(data, bytes);
    g_byte_array_append(records, data, (guint)bytes);
    g_byte_array_append(records, (const uint8_t *)&crc, sizeof crc);
}

static void add_event(GByteArray *records, const Board__Event *event)
{
    const uint64_t bytes = board__event__get_packed_size(event);
    AUTO_FREE uint8_t *packed = allocate(bytes, 1);
    board__event__pack(event, packed);
    add_checked(records, &bytes, sizeof bytes);
    add_checked(records, packed, bytes);
}

/* Null stands for a number that was not finite. An object's keys continue the tag. */
static void add_scalars(GByteArray *records, Board__Event event, const char *tag, json_t *value)
{
    const char *key = NULL;
    json_t *member = NULL;
    json_object_foreach (value, key, member) {
        AUTO_FREE char *longer = text_printf("%s/%s", tag, key);
        add_scalars(records, event, longer, member);
    }
    if (!json_is_number(value) && !json_is_null(value))
        return;
    Board__Scalar scalar = BOARD__SCALAR__INIT;
    scalar.tag = (char *)tag;
    scalar.value = json_is_null(value) ? NAN : (float)json_number_value(value);
    Board__Summary summary = BOARD__SUMMARY__INIT;
    summary.n_scalars = 1;
    summary.scalars = (Board__Scalar *[]){&scalar};
    event.summary = &summary;
    add_event(records, &event);
}

static void add_line(GByteArray *records, enum run_part journal, json_t *line)
{
    Board__Event event = BOARD__EVENT__INIT;
    event.time = field_real(line, "time");
    event.step = (int64_t)field_size(line, "step");
    json_auto_t *figures = json_copy(line);
    json_object_del(figures, "time");
    json_object_del(figures, "step");
    json_object_del(figures, "adapter");
    add_scalars(records, event, journal == RUN_METRICS ? "train" : "eval", figures);
}

static int write_records(struct board *board, const GByteArray *records)
{
    TRY(file_write_at(board->fd, records->data, records->len, board->bytes, board->path));
    board->bytes += records->len;
    return STATUS_OK;
}

int board_add(struct board *board, enum run_part journal, json_t *line)
{
    g_autoptr(GByteArray) records = g_byte_array_new();
    add_line(records, journal, line);
    return write_records(board, records);
}

/* Returns the highest number among their names. They stay, since a reader does not get past a file
   that has gone. */
static size_t empty_earlier_files(const char *folder)
{
    size_t highest = 0;
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const char *at = entry->d_name;
        size_t number = 0;
        if (!take_text(&at, NAME_START) || !take_number(&at, &number) || !text_equal(at, NAME_END))
            continue;
        highest = size_max(highest, number);
        const int fd =
            openat(dirfd(listing), entry->d_name, O_WRONLY | O_TRUNC | O_NOFOLLOW | O_CLOEXEC);
        file_close_at(&fd);
    }
    if (listing)
        closedir(listing);
    return highest;
}

/* TensorBoard reads files in the order of their names. */
static int begin_file(struct board *board, const char *folder)
{
    TRY(folder_create(folder));
    Board__Event version = BOARD__EVENT__INIT;
    version.time = clock_calendar();
    const size_t number = size_max((size_t)version.time, empty_earlier_files(folder) + 1);
    board->path = text_printf("%s/" NAME_START "%010zu" NAME_END, folder, number);
    board->fd = open(board->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (board->fd < 0)
        return file_cannot_write(board->path);
    TRY(folder_sync(folder));

    Board__Event start = version;
    Board__Session session = BOARD__SESSION__INIT;
    session.status = SESSION_START;
    start.session = &session;
    version.file_version = (char *)"brain.Event:2";
    g_autoptr(GByteArray) records = g_byte_array_new();
    add_event(records, &version);
    add_event(records, &start);
    return write_records(board, records);
}

struct board_copy {
    struct board *board;
    enum run_part journal;
    size_t adapter;
    int status;
};

static void copy_line(json_t *line, uint64_t end, void *context)
{
    (void)end;
    struct board_copy *copy = context;
    const bool is_own =
        copy->journal == RUN_METRICS || field_size(line, "adapter") == copy->adapter;
    if (is_own && copy->status == STATUS_OK)
        copy->status = board_add(copy->board, copy->journal, line);
}

int board_rewrite(struct board *board, const struct job *job, size_t adapter)
{
    const char *name = job->adapters[adapter].name;
    AUTO_FREE char *folder = name ? run_file_path(job->folder, RUN_TENSORBOARD, name)
                                  : run_path(job->folder, RUN_TENSORBOARD);
    AUTO_FREE char *home = job_adapter_home(job, adapter);
    board_close(board);
    TRY(begin_file(board, folder));
    struct board_copy copy = {board, RUN_METRICS, adapter, STATUS_OK};
    TRY(journal_visit(home, RUN_METRICS, copy_line, &copy));
    copy.journal = RUN_HELD_OUT;
    TRY(journal_visit(job->folder, RUN_HELD_OUT, copy_line, &copy));
    return copy.status;
}

int board_sync(const struct board *board)
{
    return board->path && fdatasync(board->fd) != 0 ? file_cannot_write(board->path) : STATUS_OK;
}

void board_close(struct board *board)
{
    if (board->path)
        file_close_at(&board->fd);
    free(board->path);
    *board = (struct board){0};
}
