/* A model's tokenizer, from its tokenizer_config.json and its tiktoken.model or tokenizer.json.
   Once open, it may be used by several threads. */
#pragma once

#include "reader/tokenizer/bpe.h"

enum { MAX_END_TOKENS = 16 };

/* Kimi's file comes first, in a folder that has both. */
enum tokenizer_kind { TOKENIZER_TIKTOKEN, TOKENIZER_JSON, TOKENIZER_NONE };
extern const char *const TOKENIZER_FILES[TOKENIZER_NONE];
enum tokenizer_kind tokenizer_kind_in(const char *model_dir);

/* The special token that ends a turn's heading in Kimi K2, K2.5 and Kimi-Linear. */
#define KIMI_TURN_MARKER "<|im_middle|>"

/* False if chats cannot go through a template. It loads no vocabulary. */
bool tokenizer_may_take_template(const char *model_dir);

struct tokenizer;
int tokenizer_open(const char *model_dir, struct tokenizer **tokenizer);
void tokenizer_close(struct tokenizer *tokenizer); /* may be NULL */

/* Appends the tokens of ordinary UTF-8 text, in which a special token's spelling stays text. */
int tokenizer_encode(const struct tokenizer *tokenizer, struct text_span text,
                     struct token_list *out);

/* Long text is encoded in blocks that do not affect each other. The bytes of the first. */
size_t tokenizer_block_length(enum tokenizer_kind kind, struct text_span text);

/* The id of "[BOS]", say, or NO_TOKEN. */
int32_t tokenizer_special(const struct tokenizer *tokenizer, const char *name);
/* The same, for a token that must be there. */
int tokenizer_require(const struct tokenizer *tokenizer, const char *name, int32_t *id);
/* What goes before a plain text, which is NO_TOKEN for many a tokenizer.json, and what after. */
int tokenizer_text_start(const struct tokenizer *tokenizer, int32_t *id);
int tokenizer_text_end(const struct tokenizer *tokenizer, int32_t *id);
/* Every id that ends a turn or a text. Returns how many there are. */
size_t tokenizer_end_tokens(const struct tokenizer *tokenizer, int32_t ids[MAX_END_TOKENS]);

/* The bytes of an ordinary token, which may end inside a character. Empty for any other id. */
struct text_span tokenizer_bytes(const struct tokenizer *tokenizer, int32_t id);
/* Appends an ordinary token's bytes, or a special one's name. */
void tokenizer_spell(const struct tokenizer *tokenizer, int32_t id, GString *text);

/* For chat templates. The first is NULL unless the model takes one. */
const struct bpe *tokenizer_bpe(const struct tokenizer *tokenizer);
const json_t *tokenizer_config(const struct tokenizer *tokenizer);
/* That of the config.json beside a tokenizer.json, or NULL. */
const char *tokenizer_model_type(const struct tokenizer *tokenizer);
