/* Records to tokens, a few megabytes at a time, on several threads. */
#pragma once

#include "reader/chat/date.h"
#include "reader/chat/template.h"
#include "reader/dataset/dataset.h"
#include "reader/dataset/files/source.h"
#include "reader/tokenizer/tokenizer.h"

#include <pthread.h>
#include <stdatomic.h>

/* A record and what became of it. */
struct item {
    struct file_record record;
    enum row_kind kind;
    struct token_list tokens;      /* of a text: its own, with nothing added */
    struct rendered_chat rendered; /* in place of those, for a chat through a template */
    struct token_list rejected;    /* of a pair, whose chosen side is in `tokens` */
    struct row_marks marks;
    GString *json;    /* as in struct row */
    json_t *group;    /* likewise */
    json_t *metadata; /* as in struct reading */
    bool is_unwanted, is_opened, has_surrogates;
    uint32_t columns_present;
    enum thinking thinking;
    int status;
    bool skippable; /* the fault is this row's alone */
    char *problem;
};

struct record_batch {
    const struct data_request *request;
    struct row_rules rules;
    pthread_mutex_t opening;
    struct tokenizer *_Atomic tokenizer; /* NULL until a row needs it */
    struct chat_template *template;      /* opened with a tokenizer.json */
    struct chat_date today;
    struct item *items;
    size_t count;
    bool is_last, knows_loss;
    atomic_size_t next;
};

void batch_start(struct record_batch *batch, const struct data_request *request,
                 struct row_rules rules);
void batch_free(struct record_batch *batch);
/* Lets the next file's first rows choose it anew. */
void batch_forget_loss(struct record_batch *batch);
/* Replaces the items with the next ones of `source`; there are none at its end. If the source
   fails, the last item carries that, so that faults are met in the file's order. */
void batch_advance(struct record_batch *batch, struct record_source *source);
