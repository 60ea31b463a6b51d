/* A tokenised dataset on disk, which every job reads in place of the user's files.
   docs/formats.md has the layout. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LABEL_MASKED = -100, WEIGHT_LIMIT = 1000000 };

/* What a row is an example of. A chosen row is followed by its rejected one. */
enum row_side { SIDE_NONE, SIDE_CHOSEN, SIDE_REJECTED, SIDE_GOOD, SIDE_BAD, SIDE_KINDS };

static inline bool side_is_wanted(enum row_side side)
{
    return side != SIDE_REJECTED && side != SIDE_BAD;
}

static inline bool side_is_paired(enum row_side side)
{
    return side == SIDE_CHOSEN || side == SIDE_REJECTED;
}

/* The rows that stay together from one of this side on. */
static inline size_t side_rows(enum row_side side)
{
    return side == SIDE_CHOSEN ? 2 : 1;
}

struct row_marks {
    uint32_t side;
    float weight; /* of its loss */
};

#define PLAIN_ROW ((struct row_marks){SIDE_NONE, 1})

static inline bool marks_are_valid(struct row_marks marks)
{
    return marks.side < SIDE_KINDS && marks.weight > 0 && marks.weight <= (float)WEIGHT_LIMIT;
}

struct token_row {
    uint64_t offset; /* in tokens, from the first row's first */
    uint32_t length;
    uint32_t label_count; /* labels that are predicted: never the first token's */
    uint32_t label_bytes; /* UTF-8 bytes of the text that they spell; 0 when there is no text */
    uint32_t source;      /* which of the files that made the dataset it came from */
    uint64_t checksum;    /* of its ids and labels */
    struct row_marks marks;
};

struct token_totals {
    uint64_t rows, tokens, label_tokens, longest;
    uint64_t fingerprint; /* of every row's ids, labels and marks */
};

struct token_writer;
int token_writer_open(const char *path, struct token_writer **writer);
/* Labels are unshifted. */
int token_writer_add(struct token_writer *writer, const int32_t *ids, const int32_t *labels,
                     size_t length, size_t label_bytes, size_t source, struct row_marks marks);
/* Publishes the file if `status` is 0, frees the writer and returns the outcome. */
int token_writer_finish(struct token_writer *writer, int status, struct token_totals *totals);

/* Keeps one length for each row in memory, and nothing else. */
struct token_file {
    int fd;
    char *path;
    struct token_totals totals;
    size_t entry_bytes; /* in its table of rows */
    size_t pairs;
    /* 0 for a row that has no label. A chosen row has its pair's, and a rejected one 0. */
    uint32_t *trained_lengths;
};

/* Training data is all pairs, or has none. */
static inline bool token_file_is_paired(const struct token_file *file)
{
    return file->pairs && 2 * file->pairs == file->totals.rows;
}

int token_file_open(const char *path, struct token_file *file);
void token_file_close(struct token_file *file);
int token_file_row(const struct token_file *file, size_t index, struct token_row *row);
int token_file_rows(const struct token_file *file, size_t first, size_t count,
                    struct token_row *rows);
/* A row with its ids and labels, which the caller frees whatever the outcome. */
int token_file_load(const struct token_file *file, size_t index, struct token_row *row,
                    int32_t **ids, int32_t **labels);
/* Reads and verifies row->length ids and labels. */
int token_file_read(const struct token_file *file, const struct token_row *row, int32_t *ids,
                    int32_t *labels);
