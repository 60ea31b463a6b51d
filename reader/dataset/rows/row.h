/* Tells a row's shape by its keys, and reads it. */
#pragma once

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
};

struct row {
    enum row_kind kind;
    struct token_list ids;    /* ROW_IDS */
    struct text_span text;    /* ROW_TEXT */
    struct conversation chat; /* ROW_CHAT */
    GString *json;            /* with keep_json: the row on one line, under our field names */
    json_t *group;            /* the value under group_key, if any; the reading owns it */
    bool is_unwanted;         /* a label or a weight says so */
    bool is_opened;
    uint32_t columns_present;
    struct reading reading;
};

/* `row` starts zeroed, and the caller frees it whatever the outcome. */
int row_read(const json_t *object, const struct row_rules *rules, struct row *row);
void row_free(struct row *row);

bool row_is_message(const json_t *value);
/* Whether a row with these keys, after renaming, has every field that some shape needs. */
bool row_has_shape(const json_t *members, bool answer_optional);
/* Refuses such a row, saying what it has and how to map it. `noun` is "fields" or "columns". */
int row_refuse_shape(const json_t *members, const char *noun);
