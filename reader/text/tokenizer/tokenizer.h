/* Kimi's tokenizer, from a model's tiktoken.model and tokenizer_config.json. Once open, it may be
   used by several threads. */
#pragma once

#include "reader/text/tokenizer/ranks.h"

enum { MAX_END_TOKENS = 4 };

struct tokenizer;
int tokenizer_open(const char *model_dir, struct tokenizer **tokenizer);
void tokenizer_close(struct tokenizer *tokenizer); /* may be NULL */

/* Appends the tokens of ordinary UTF-8 text, in which a special token's spelling stays text. */
int tokenizer_encode(const struct tokenizer *tokenizer, struct span text, struct sequence *out);

/* Long text is encoded in blocks that do not affect each other. The bytes of the first. */
size_t tokenizer_block_length(struct span text);

/* The id of "[BOS]", say, or NO_TOKEN. */
int32_t tokenizer_special(const struct tokenizer *tokenizer, const char *name);
/* The same, for a token that must be there. */
int tokenizer_require(const struct tokenizer *tokenizer, const char *name, int32_t *id);
/* Every id that ends a turn or a text. Returns how many there are. */
size_t tokenizer_end_tokens(const struct tokenizer *tokenizer, int32_t ids[MAX_END_TOKENS]);

/* The bytes of an ordinary token, which may end inside a character. Empty for any other id. */
struct span tokenizer_bytes(const struct tokenizer *tokenizer, int32_t id);
/* Appends an ordinary token's bytes, or a special one's name. */
void tokenizer_spell(const struct tokenizer *tokenizer, int32_t id, struct buffer *text);
