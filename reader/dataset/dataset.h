/* Users' files to examples, in order and in bounded memory. */
#pragma once

#include "reader/dataset/prepare.h"
#include "reader/text/span.h"
#include "reader/tokenizer/token_list.h"

enum { MAX_ROW_TOKENS = 16000000 };

struct example {
    const int32_t *ids, *labels;
    size_t length;
    size_t label_bytes; /* of the ordinary tokens that carry loss; 0 for a row of ids */
    size_t source;      /* the index of its file */
    const char *file;
    size_t line;
    struct text_span json; /* for DATASET_WHOLE_ROWS: the row on one line, under our field names */
    size_t longest;        /* of the examples that its row gives; that mode takes only the last */
    const json_t *group;   /* its value in the column of --group-by, or NULL */
    struct row_marks marks;
    const struct example *rejected; /* beside a chosen one */
};

static inline bool example_trains(const struct example *example, size_t index)
{
    return index > 0 && example->labels[index] != LABEL_MASKED;
}

enum thinking { THINKING_UNSET, THINKING_OFF, THINKING_ON, THINKING_KINDS };

enum dataset_mode {
    DATASET_EXAMPLES,
    DATASET_RAW_TEXT,   /* each row's `text` with nothing added, which may be no token at all */
    DATASET_WHOLE_ROWS, /* with their JSON; a plain text has a row for each paragraph */
};

/* As in struct job_dataset, and interned. */
struct dataset_summary {
    const char *example, *skip_reasons;
    json_t *metadata;
};

struct dataset_reader {
    enum dataset_mode mode;
    int (*take)(void *context, const struct example *example);
    void *context;
    bool prints; /* take() writes to standard output, where a progress bar might be in the way */
    struct dataset_summary *summary; /* may be NULL */
};

struct dataset_counts {
    size_t rows, label_tokens, label_bytes, rows_cut, rows_dropped, rows_without_labels,
        rows_skipped, rows_unwanted, rows_empty, rows_with_surrogates;
    size_t pairs_alike, bad_rows, rows_weighted;
    enum loss_kind loss;
    size_t chats[THINKING_KINDS];
    bool reached_max_tokens;
};

/* Warns of whatever it cut, skipped or did not use. A file without a row is an error. */
int dataset_read(const struct data_request *request, const struct dataset_reader *reader,
                 struct dataset_counts *counts);
