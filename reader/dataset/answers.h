/* Which tokens of a row of preferences are its answer. */
#pragma once

#include "reader/dataset/rows/row.h"
#include "reader/tokenizer/tokenizer.h"

/* Puts a text between [BOS] and [EOS]. */
int answers_close_text(const struct tokenizer *tokenizer, struct token_list *tokens);
/* Refuses a row without one. A chat's takes in what its template puts after the last turn. */
int answers_mark(struct token_list *tokens, bool is_chat);
/* Makes both answers begin at one place: where the earlier does, or for texts where they part. */
int answers_align(struct token_list *chosen, struct token_list *rejected, enum row_kind kind);
/* Whether they differ within the first `length` tokens, or if that is 0, at all. */
bool answers_differ(const struct token_list *chosen, const struct token_list *rejected,
                    size_t length);
