#include "proto/formats/tokens.h"

#include "proto/formats/versions.h"
#include "proto/util/alloc.h"
#include "proto/util/files.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum { TOKEN_BYTES = 2 * sizeof(int32_t), ROWS_AT_ONCE = 4096, SPOOL_BYTES = 1 << 20 };
static const char MAGIC[8] = {'L', 'Z', 'T', 'O', 'K', 'E', 'N', 'S'};

struct header {
    char magic[sizeof MAGIC];
    uint64_t version;
    struct token_totals totals;
    uint64_t checksum; /* chained through every entry of the row table, then the totals */
};

/* In version 1, a row's entry ends before its marks. */
enum { PLAIN_ENTRY_BYTES = offsetof(struct token_row, marks) };

_Static_assert(sizeof(struct header) == 64 && sizeof(struct token_row) == 40, "stored as they are");

static size_t entry_bytes(uint64_t version)
{
    return version > 1 ? sizeof(struct token_row) : PLAIN_ENTRY_BYTES;
}

static bool is_marked(const struct token_row *row)
{
    return row->marks.side != SIDE_NONE || row->marks.weight != 1;
}

/* Gathers small writes to the end of a file. */
struct spool {
    int fd;
    uint64_t offset;
    size_t used;
    char data[SPOOL_BYTES];
};

struct token_writer {
    struct staged_file file;
    struct header header;
    struct spool tokens;
    struct spool table; /* waits in a nameless file until the tokens end */
};

static uint64_t chain(uint64_t hash, const void *data, size_t bytes)
{
    return XXH3_64bits_withSeed(data, bytes, hash);
}

static uint64_t row_checksum(const int32_t *ids, const int32_t *labels, size_t length)
{
    return chain(chain(0, ids, length * sizeof *ids), labels, length * sizeof *labels);
}

static uint64_t token_position(uint64_t tokens_before)
{
    return sizeof(struct header) + tokens_before * TOKEN_BYTES;
}

static int spool_flush(struct spool *spool, const char *path)
{
    TRY(file_write_at(spool->fd, spool->data, spool->used, spool->offset, path));
    spool->offset += spool->used;
    spool->used = 0;
    return STATUS_OK;
}

static int spool_write(struct spool *spool, const void *data, size_t bytes, const char *path)
{
    for (size_t done = 0; done < bytes;) {
        const size_t part = size_min(bytes - done, SPOOL_BYTES - spool->used);
        memcpy(spool->data + spool->used, (const char *)data + done, part);
        spool->used += part;
        done += part;
        if (spool->used == SPOOL_BYTES)
            TRY(spool_flush(spool, path));
    }
    return STATUS_OK;
}

static void count_row(struct token_totals *totals, const struct token_row *row)
{
    totals->rows++;
    totals->tokens += row->length;
    totals->label_tokens += row->label_count;
    totals->longest = size_max(totals->longest, row->length);
    totals->fingerprint = chain(totals->fingerprint, &row->checksum, sizeof row->checksum);
    if (is_marked(row))
        totals->fingerprint = chain(totals->fingerprint, &row->marks, sizeof row->marks);
}

int token_writer_open(const char *path, struct token_writer **writer)
{
    struct staged_file file;
    TRY(staged_open(&file, path));
    AUTO_FREE char *table_path = text_printf("%s.rows-XXXXXX", path);
    const int table = mkostemp(table_path, O_CLOEXEC);
    if (table < 0)
        return staged_finish(&file, FAIL("cannot write beside %s: %m", path));
    unlink(table_path);

    struct token_writer *made = allocate(1, sizeof *made);
    made->file = file;
    memcpy(made->header.magic, MAGIC, sizeof MAGIC);
    made->header.version = 1;
    made->tokens.fd = file.fd;
    made->tokens.offset = token_position(0);
    made->table.fd = table;
    *writer = made;
    return STATUS_OK;
}

int token_writer_add(struct token_writer *writer, const int32_t *ids, const int32_t *labels,
                     size_t length, size_t label_bytes, size_t source, struct row_marks marks)
{
    const char *path = writer->file.path;
    if (length == 0 || length > UINT32_MAX || label_bytes > UINT32_MAX)
        return FAIL("%s cannot hold a row of %zu tokens", path, length);
    struct token_totals *totals = &writer->header.totals;
    struct token_row row = {.offset = totals->tokens,
                            .length = (uint32_t)length,
                            .label_bytes = (uint32_t)label_bytes,
                            .source = (uint32_t)source,
                            .checksum = row_checksum(ids, labels, length),
                            .marks = marks};
    for (size_t i = 1; i < length; i++)
        row.label_count += labels[i] != LABEL_MASKED;

    count_row(totals, &row);
    if (is_marked(&row))
        writer->header.version = TOKENS_FORMAT;
    TRY(spool_write(&writer->tokens, ids, length * sizeof *ids, path));
    TRY(spool_write(&writer->tokens, labels, length * sizeof *labels, path));
    return spool_write(&writer->table, &row, sizeof row, path);
}

static int write_table_and_header(struct token_writer *writer)
{
    const char *path = writer->file.path;
    struct spool *table = &writer->table;
    TRY(spool_flush(table, path));
    struct header *header = &writer->header;
    const size_t bytes = entry_bytes(header->version), stride = sizeof(struct token_row);
    for (uint64_t at = 0; at < table->offset; at += ROWS_AT_ONCE * stride) {
        const size_t part = size_min(table->offset - at, ROWS_AT_ONCE * stride);
        TRY(file_read_at(table->fd, table->data, part, at, path));
        for (const char *entry = table->data; entry < table->data + part; entry += stride) {
            header->checksum = chain(header->checksum, entry, bytes);
            TRY(spool_write(&writer->tokens, entry, bytes, path));
        }
    }
    TRY(spool_flush(&writer->tokens, path));
    header->checksum = chain(header->checksum, &header->totals, sizeof header->totals);
    return file_write_at(writer->file.fd, header, sizeof *header, 0, path);
}

int token_writer_finish(struct token_writer *writer, int status, struct token_totals *totals)
{
    if (status == STATUS_OK)
        status = write_table_and_header(writer);
    status = staged_finish(&writer->file, status);
    if (totals)
        *totals = writer->header.totals;
    close(writer->table.fd);
    free(writer);
    return status;
}

static int damaged(const struct token_file *file, const char *part)
{
    return REFUSE("%s is damaged in %s; delete it and run the command again", file->path, part);
}

static int read_header(struct token_file *file, struct header *header)
{
    struct stat facts;
    if (file->fd < 0 || fstat(file->fd, &facts) != 0)
        return REFUSE("cannot open %s: %m", file->path);
    const uint64_t size = (uint64_t)facts.st_size;
    if (size < sizeof *header)
        return damaged(file, "its header");
    TRY(file_read_at(file->fd, header, sizeof *header, 0, file->path));
    if (memcmp(header->magic, MAGIC, sizeof MAGIC) != 0 || !header->version)
        return damaged(file, "its header");
    TRY(format_check(file->path, header->version, TOKENS_FORMAT));
    const struct token_totals *totals = &header->totals;
    file->entry_bytes = entry_bytes(header->version);
    if (totals->tokens > size / TOKEN_BYTES || totals->rows > totals->tokens ||
        token_position(totals->tokens) + totals->rows * file->entry_bytes != size)
        return damaged(file, "its length");
    file->totals = *totals;
    return STATUS_OK;
}

/* False if the row breaks a pair. */
static bool note_length(struct token_file *file, size_t index, const struct token_row *row,
                        enum row_side before)
{
    const enum row_side side = row->marks.side;
    const bool is_rejected = side == SIDE_REJECTED;
    if (is_rejected != (before == SIDE_CHOSEN) ||
        (side == SIDE_CHOSEN && index + 1 == file->totals.rows))
        return false;
    file->pairs += is_rejected;
    file->trained_lengths[index - is_rejected] += row->label_count > 0 ? row->length : 0;
    return !side_is_paired(side) || (row->label_count > 0 && row->length <= UINT32_MAX / 2);
}

/* A checksum only shows that the file is as it was written. Buffers are sized by its totals. */
static int read_table(struct token_file *file)
{
    struct header header;
    TRY(read_header(file, &header));
    file->trained_lengths = allocate(file->totals.rows, sizeof *file->trained_lengths);
    AUTO_FREE struct token_row *rows = allocate(ROWS_AT_ONCE, sizeof *rows);
    uint64_t checksum = 0;
    struct token_totals counted = {0};
    enum row_side before = SIDE_NONE;
    for (size_t first = 0; first < file->totals.rows; first += ROWS_AT_ONCE) {
        const size_t count = size_min(file->totals.rows - first, ROWS_AT_ONCE);
        TRY(token_file_rows(file, first, count, rows));
        for (size_t i = 0; i < count; i++) {
            if (rows[i].offset != counted.tokens || rows[i].label_count >= rows[i].length ||
                !note_length(file, first + i, &rows[i], before))
                return damaged(file, "its table of rows");
            before = rows[i].marks.side;
            count_row(&counted, &rows[i]);
            checksum = chain(checksum, &rows[i], file->entry_bytes);
        }
    }
    checksum = chain(checksum, &file->totals, sizeof file->totals);
    const bool adds_up = memcmp(&counted, &file->totals, sizeof counted) == 0;
    return checksum == header.checksum && adds_up ? STATUS_OK : damaged(file, "its table of rows");
}

int token_file_open(const char *path, struct token_file *file)
{
    *file = (struct token_file){.path = text_printf("%s", path)};
    file->fd = open(path, O_RDONLY | O_CLOEXEC);
    const int status = read_table(file);
    if (status != STATUS_OK)
        token_file_close(file);
    return status;
}

void token_file_close(struct token_file *file)
{
    if (file->path)
        file_close_at(&file->fd);
    free(file->path);
    free(file->trained_lengths);
    *file = (struct token_file){.fd = -1};
}

int token_file_rows(const struct token_file *file, size_t first, size_t count,
                    struct token_row *rows)
{
    if (first > file->totals.rows || count > file->totals.rows - first)
        return FAIL("%s has no row %zu", file->path, first + count - 1);
    const uint64_t at = token_position(file->totals.tokens) + first * file->entry_bytes;
    AUTO_FREE char *entries = allocate(count, file->entry_bytes);
    TRY(file_read_at(file->fd, entries, count * file->entry_bytes, at, file->path));
    for (size_t i = 0; i < count; i++) {
        rows[i].marks = PLAIN_ROW;
        memcpy(&rows[i], entries + i * file->entry_bytes, file->entry_bytes);
        if (rows[i].length == 0 || rows[i].length > file->totals.longest ||
            !marks_are_valid(rows[i].marks))
            return damaged(file, "its table of rows");
    }
    return STATUS_OK;
}

int token_file_row(const struct token_file *file, size_t index, struct token_row *row)
{
    return token_file_rows(file, index, 1, row);
}

int token_file_read(const struct token_file *file, const struct token_row *row, int32_t *ids,
                    int32_t *labels)
{
    const size_t bytes = row->length * sizeof *ids;
    TRY(file_read_at(file->fd, ids, bytes, token_position(row->offset), file->path));
    TRY(file_read_at(file->fd, labels, bytes, token_position(row->offset) + bytes, file->path));
    const bool intact = row_checksum(ids, labels, row->length) == row->checksum;
    return intact ? STATUS_OK : damaged(file, "a row's tokens");
}

int token_file_load(const struct token_file *file, size_t index, struct token_row *row,
                    int32_t **ids, int32_t **labels)
{
    TRY(token_file_row(file, index, row));
    *ids = allocate(row->length, sizeof **ids);
    *labels = allocate(row->length, sizeof **labels);
    return token_file_read(file, row, *ids, *labels);
}
