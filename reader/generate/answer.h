/* One answer of generate, as its tokens come in. */
#pragma once

#include "reader/tokenizer/tokenizer.h"

#include <jansson.h>

struct answer_text {
    json_t *ids;
    GString *text;    /* valid UTF-8, without a chat's tags */
    GString *pending; /* the start of a character, or a tag's name */
    enum { IN_TEXT, IN_OPENING_TAG, IN_CLOSING_TAG } place;
    bool has_ended;
};

struct answer_text answer_new(void);
/* Adds what the token completes to the text. Without a tokenizer, the text is the ids. */
void answer_spell(struct answer_text *answer, const struct tokenizer *tokenizer, int32_t id,
                  bool is_chat);
/* A character that was left unfinished becomes U+FFFD. */
void answer_end(struct answer_text *answer);
void answer_free(struct answer_text *answer);
