/* Users' datasets to one token file (proto/formats/tokens.h), in bounded memory. */
#pragma once

#include "proto/run/sections.h"
#include <jansson.h>
#include <stddef.h>

enum data_purpose {
    DATA_TRAIN,    /* plain text gets [BOS] and [EOS] and is split */
    DATA_EVALUATE, /* plain text goes in windows after [BOS], no [EOS] */
    DATA_TRACE,    /* the same, but labels are optional */
};

struct data_request {
    struct text_list paths; /* "-" is standard input */
    const struct dataset_settings *settings;
    const char *model_dir; /* where the tokenizer is, if a row turns out to need it */
    const char *date;      /* for a chat template, as YYYY-MM-DD; NULL is today */
    enum data_purpose purpose;
    const char *loss;  /* "auto", a name, or NULL for sft. Evaluation takes plain rows under any */
    size_t vocabulary; /* every id and label must be below it */
    size_t max_length; /* of a row: a longer example is cut or dropped; 0 leaves rows whole */
    size_t
        whole_limit; /* if set, examples are not cut, and one that is longer than this is refused */
    size_t context_length; /* of the model: a longer row is refused; 0 for no limit */
    size_t index_top_k;    /* likewise, of its indexer */
    size_t max_tokens;     /* stop each file after this many tokens; 0 reads it all */
    size_t threads;
    /* With a column to group by, the token file gives each row's group as its source, and `groups`
       gains the groups' names as its keys, in that order. */
    const char *group_by;
    json_t *groups;
};

/* Writes the token file, describes it in *facts, and warns of rows that were cut or skipped. It is
   an error to find no row or, unless tracing, no label. */
int data_prepare(const struct data_request *request, const char *out_path,
                 struct job_dataset *facts);
/* Sets those of the facts that a token file itself gives. */
int data_survey(const char *path, struct job_dataset *facts);
