#include "reader/tokenizer/tokenizer.h"

#include "proto/model/family.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"
#include "reader/tokenizer/config.h"
#include "reader/tokenizer/tiktoken.h"
#include "reader/tokenizer/unicode.h"

#include <malloc.h>

enum { BLOCK_BYTES = 1000000, LONGEST_BLOCK_BYTES = 8000000 };

const char *const TOKENIZER_FILES[TOKENIZER_NONE] = {"tiktoken.model", "tokenizer.json"};

struct tokenizer {
    enum tokenizer_kind kind;
    bool takes_template;
    struct tiktoken tiktoken;
    struct bpe bpe;
    char *config_path;
    json_t *config, *model_type;
    int32_t ends[MAX_END_TOKENS];
    size_t end_count;
};

enum tokenizer_kind tokenizer_kind_in(const char *model_dir)
{
    for (enum tokenizer_kind kind = 0; kind < TOKENIZER_NONE; kind++) {
        AUTO_FREE char *path = text_printf("%s/%s", model_dir, TOKENIZER_FILES[kind]);
        if (file_exists(path))
            return kind;
    }
    return TOKENIZER_NONE;
}

static bool family_takes_template(const char *model_dir)
{
    json_auto_t *config = json_object();
    tokenizer_config_complete(model_dir, "config.json", config);
    for (size_t i = 0; family_at(i); i++)
        if (family_has_type(family_at(i), field_text(config, "model_type")))
            return !family_at(i)->has_built_in_chat;
    return false;
}

bool tokenizer_may_take_template(const char *model_dir)
{
    const enum tokenizer_kind kind = tokenizer_kind_in(model_dir);
    return kind == TOKENIZER_TIKTOKEN ? family_takes_template(model_dir) : kind == TOKENIZER_JSON;
}

static void add_end(struct tokenizer *tokenizer, json_int_t id)
{
    for (size_t i = 0; i < tokenizer->end_count; i++)
        if (tokenizer->ends[i] == id)
            return;
    if (id >= 0 && id <= INT32_MAX && tokenizer->end_count < MAX_END_TOKENS)
        tokenizer->ends[tokenizer->end_count++] = (int32_t)id;
}

static int load_tiktoken(struct tokenizer *tokenizer, const char *model_dir, const char *path)
{
    static const char *const ENDS[] = {"<|end_of_msg|>", "<|im_end|>", "[EOS]"};
    TRY(tiktoken_load(path, tokenizer->config_path, tokenizer->config, &tokenizer->tiktoken));
    /* Kimi K2 has Kimi-Linear's special tokens, so only the config tells them apart. */
    if (tokenizer_special(tokenizer, KIMI_TURN_MARKER) != NO_TOKEN &&
        family_takes_template(model_dir)) {
        tokenizer->takes_template = true;
        TRY(bpe_around(&tokenizer->tiktoken, tokenizer->config, &tokenizer->bpe));
        add_end(tokenizer, tokenizer_special(tokenizer, "[EOS]")); /* first, to end plain text */
    }
    for (size_t i = 0; i < COUNT_OF(ENDS); i++)
        add_end(tokenizer, tokenizer_special(tokenizer, ENDS[i]));
    return STATUS_OK;
}

/* The first end token is the one that ends a plain text. */
static int load_json(struct tokenizer *tokenizer, const char *model_dir, const char *path)
{
    json_auto_t *generation = json_object();
    TRY(tokenizer_config_complete(model_dir, "special_tokens_map.json", tokenizer->config));
    TRY(tokenizer_config_complete(model_dir, "generation_config.json", generation));
    TRY(tokenizer_config_complete(model_dir, "config.json", generation));
    tokenizer->model_type = json_incref(json_object_get(generation, "model_type"));
    TRY(bpe_load(path, tokenizer->config, &tokenizer->bpe));
    malloc_trim(0); /* the parsed file took ten times its size */
    json_auto_t *named = tokenizer_config_named(tokenizer->config);
    if (field_text(named, "eos_token"))
        add_end(tokenizer, tokenizer_special(tokenizer, field_text(named, "eos_token")));
    const json_t *ids = json_object_get(generation, "eos_token_id");
    for (size_t i = 0; i < size_max(1, json_array_size(ids)); i++) {
        const json_t *id = json_is_array(ids) ? json_array_get(ids, i) : ids;
        add_end(tokenizer, json_is_integer(id) ? json_integer_value(id) : NO_TOKEN);
    }
    return STATUS_OK;
}

static int load(struct tokenizer *tokenizer, const char *model_dir)
{
    if (tokenizer->kind == TOKENIZER_NONE)
        return REFUSE("%s has no tokenizer.json or tiktoken.model, and text needs the tokenizer; "
                      "put the model's own in that folder, or give token ids",
                      model_dir);
    if (!file_exists(tokenizer->config_path))
        return REFUSE("%s is missing, and text needs the tokenizer; put the model's own in that "
                      "folder, or give token ids",
                      tokenizer->config_path);
    TRY(tokenizer_config_load(tokenizer->config_path, &tokenizer->config));
    AUTO_FREE char *path = text_printf("%s/%s", model_dir, TOKENIZER_FILES[tokenizer->kind]);
    return tokenizer->kind == TOKENIZER_JSON ? load_json(tokenizer, model_dir, path)
                                             : load_tiktoken(tokenizer, model_dir, path);
}

int tokenizer_open(const char *model_dir, struct tokenizer **tokenizer)
{
    struct tokenizer *made = allocate(1, sizeof *made);
    made->kind = tokenizer_kind_in(model_dir);
    made->takes_template = made->kind == TOKENIZER_JSON;
    made->config_path = text_printf("%s/tokenizer_config.json", model_dir);
    const int status = load(made, model_dir);
    if (status == STATUS_OK)
        *tokenizer = made;
    else
        tokenizer_close(made);
    return status;
}

void tokenizer_close(struct tokenizer *tokenizer)
{
    if (!tokenizer)
        return;
    tiktoken_free(&tokenizer->tiktoken);
    bpe_free(&tokenizer->bpe);
    free(tokenizer->config_path);
    json_decref(tokenizer->config);
    json_decref(tokenizer->model_type);
    free(tokenizer);
}

const struct bpe *tokenizer_bpe(const struct tokenizer *tokenizer)
{
    return tokenizer->takes_template ? &tokenizer->bpe : NULL;
}

const json_t *tokenizer_config(const struct tokenizer *tokenizer)
{
    return tokenizer->config;
}

const char *tokenizer_model_type(const struct tokenizer *tokenizer)
{
    return json_string_value(tokenizer->model_type);
}

/* Every known pattern cuts before a space that stands between two words, and after such a line
   feed. */
size_t tokenizer_block_length(enum tokenizer_kind kind, struct text_span text)
{
    if (kind != TOKENIZER_JSON)
        return tiktoken_block_length(text);
    const size_t longest = span_head_length(text, LONGEST_BLOCK_BYTES);
    for (size_t at = BLOCK_BYTES; at < longest; at++)
        if ((text.data[at] == ' ' || text.data[at] == '\n') &&
            unicode_trailing_spaces(span_head(text, at)) == 0 &&
            unicode_starts_with_word(span_after(text, at + 1)))
            return at + (text.data[at] == '\n');
    return longest;
}

int tokenizer_encode(const struct tokenizer *tokenizer, struct text_span text,
                     struct token_list *out)
{
    if (utf8_valid_length(text) != text.length)
        return REFUSE("the text is not UTF-8; convert it with iconv");
    if (!tokenizer_bpe(tokenizer))
        return tiktoken_encode(&tokenizer->tiktoken, text, out);
    const struct stretches all = {(const size_t[]){0, text.length}, 2}, none = {0};
    return bpe_encode(&tokenizer->bpe, text, all, none, out);
}

int32_t tokenizer_special(const struct tokenizer *tokenizer, const char *name)
{
    if (tokenizer_bpe(tokenizer)) {
        const struct added_token *token = added_spelled(&tokenizer->bpe.added, name);
        return token && token->is_control ? token->id : NO_TOKEN;
    }
    const json_t *id = json_object_get(tokenizer->tiktoken.special_ids, name);
    return id ? (int32_t)json_integer_value(id) : NO_TOKEN;
}

int tokenizer_require(const struct tokenizer *tokenizer, const char *name, int32_t *id)
{
    *id = tokenizer_special(tokenizer, name);
    if (*id == NO_TOKEN)
        return REFUSE("%s has no special token %s; use the model's own file, or give token ids",
                      tokenizer->config_path, name);
    return STATUS_OK;
}

int tokenizer_text_start(const struct tokenizer *tokenizer, int32_t *id)
{
    if (!tokenizer_bpe(tokenizer))
        return tokenizer_require(tokenizer, "[BOS]", id);
    *id = tokenizer->bpe.first_token;
    return STATUS_OK;
}

int tokenizer_text_end(const struct tokenizer *tokenizer, int32_t *id)
{
    if (!tokenizer_bpe(tokenizer))
        return tokenizer_require(tokenizer, "[EOS]", id);
    *id = tokenizer->ends[0];
    if (tokenizer->end_count == 0)
        return REFUSE("%s names no eos_token to end a text with; use the model's own file, or give "
                      "token ids",
                      tokenizer->config_path);
    return STATUS_OK;
}

size_t tokenizer_end_tokens(const struct tokenizer *tokenizer, int32_t ids[MAX_END_TOKENS])
{
    memcpy(ids, tokenizer->ends, sizeof tokenizer->ends);
    return tokenizer->end_count;
}

struct text_span tokenizer_bytes(const struct tokenizer *tokenizer, int32_t id)
{
    const struct bpe *bpe = tokenizer_bpe(tokenizer);
    const struct ranks *ranks = bpe ? bpe_ranks(bpe) : &tokenizer->tiktoken.ranks;
    if (id >= 0 && (size_t)id < ranks->count && ranks_bytes(ranks, id).length > 0)
        return ranks_bytes(ranks, id);
    const struct added_token *token = bpe ? added_numbered(&bpe->added, id) : NULL;
    return token && !token->is_control ? string_span(token->spelling) : span_of("");
}

void tokenizer_spell(const struct tokenizer *tokenizer, int32_t id, GString *text)
{
    const struct text_span bytes = tokenizer_bytes(tokenizer, id);
    if (bytes.length > 0) {
        string_add(text, bytes);
        return;
    }
    AUTO_FREE char *key = text_printf("%d", id);
    AUTO_FREE char *reserved = text_printf("<|reserved_token_%d|>", id);
    const struct added_token *token = added_numbered(&tokenizer->bpe.added, id);
    const char *name =
        token ? token->spelling->str : field_text(tokenizer->tiktoken.special_names, key);
    g_string_append(text, name ? name : reserved);
}
