/* Tells a row's shape by its keys, and reads it. */
#pragma once

#include "proto/run/losses.h"
#include "reader/dataset/rows/messages.h"
#include "reader/tokenizer/token_list.h"

enum row_kind { ROW_IDS, ROW_TEXT, ROW_CHAT };

struct row_rules {
    const json_t *columns, *ignored;
    const char *group_key; /* the column of --group-by, or NULL */
    bool markup_is_text;
    bool only_text;       /* take `text`, whatever else the row has */
    bool answer_optional; /* for tracing */
    bool keep_json;
    bool only_looks; /* nothing is trained or measured */
    enum loss_kind loss;
    bool takes_pairs;
    bool takes_verdicts; /* kto was asked for, so any field that may be a label is one */
};

struct row {
    enum row_kind kind;
    struct token_list ids;    /* ROW_IDS */
    struct text_span text;    /* ROW_TEXT */
    struct conversation chat; /* ROW_CHAT */
    GString *json;            /* with keep_json: the row on one line, under our field names */
    json_t *group;            /* the value under group_key, if any; the reading owns it */
    bool is_unwanted;         /* a label or a weight says so */
    float weight;             /* 0 if it has none */
    enum row_side side;
    struct row *rejected; /* beside a chosen one */
    bool is_opened, is_renamed;
    uint32_t columns_present;
    struct reading reading;
};

/* `row` starts zeroed, and the caller frees it whatever the outcome. */
int row_open(const json_t *object, const struct row_rules *rules, struct row *row,
             json_t **members);
/* Then this takes what that has left in `members`. */
int row_read(json_t *members, const struct row_rules *rules, struct row *row);
void row_free(struct row *row);

bool row_is_message(const json_t *value);
/* Whether a text spells a list of messages, as a table's cell must. */
bool row_spells_messages(const json_t *value);
/* Whether any of these members could be the prompt of an answer. */
bool row_has_prompt(const json_t *members);
/* Whether a row with these keys, after renaming, has every field that some shape needs. */
bool row_has_shape(const json_t *members, bool answer_optional);
/* Refuses such a row, saying what it has and how to map it. `noun` is "fields" or "columns". */
int row_refuse_shape(const json_t *members, const char *noun);
