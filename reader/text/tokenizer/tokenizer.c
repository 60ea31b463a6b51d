#include "reader/text/tokenizer/tokenizer.h"

#include "proto/fields.h"
#include "proto/files.h"
#include "reader/text/value.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

/* The official tokenizer cuts text at these counts of characters, which changes the ids. */
enum { BLOCK_CHARACTERS = 400000, RUN_CHARACTERS = 25000 };
enum { MAX_CONFIG_BYTES = 16000000 };

/* PCRE2 has no class intersection, so "letters and marks but not Han" is written by exclusion.
   Its bare \p{Han} and its \s both take more characters than the official pattern's do. */
#define NOT_WORD "\\p{N}\\p{P}\\p{S}\\p{Z}\\p{C}\\p{sc:Han}"
#define UPPER "[^\\p{Ll}" NOT_WORD "]"
#define LOWER "[^\\p{Lu}\\p{Lt}" NOT_WORD "]"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define CONTRACTION "(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
#define SPACES "\\t-\\r\\x{85}\\p{Z}"
static const char PIECE_PATTERN[] = "\\p{sc:Han}+"                           //
                                    "|" LEAD UPPER "*" LOWER "+" CONTRACTION //
                                    "|" LEAD UPPER "+" LOWER "*" CONTRACTION //
                                    "|\\p{N}{1,3}"                           //
                                    "| ?[^" SPACES "\\p{L}\\p{N}]+[\\r\\n]*" //
                                    "|[" SPACES "]*[\\r\\n]+"                //
                                    "|[" SPACES "]+(?![^" SPACES "])"        //
                                    "|[" SPACES "]+";

struct tokenizer {
    struct ranks ranks;
    pcre2_code *pattern;
    bool has_jit;
    char *config_path;
    json_t *special_ids;   /* by name */
    json_t *special_names; /* by id, in decimal */
};

/* Read like a dataset's JSON, because the real file's model_max_length overflows an integer. */
static int load_config(const char *path, json_t **config)
{
    AUTO_FREE char *text = NULL;
    size_t bytes = 0, line = 1;
    TRY(file_load(path, MAX_CONFIG_BYTES, &text, &bytes));
    if (value_parse(span_without_mark((struct span){text, bytes}), config, &line) != STATUS_OK)
        return REFUSE("%s, line %zu: %s, or download it again", path, line, error_message());
    return STATUS_OK;
}

static int load_specials(struct tokenizer *tokenizer)
{
    const char *path = tokenizer->config_path;
    json_auto_t *config = NULL;
    TRY(load_config(path, &config));
    json_t *table = json_object_get(config, "added_tokens_decoder");
    if (json_object_size(table) == 0)
        return REFUSE("%s has no added_tokens_decoder; download the model's own file", path);
    const char *key = NULL;
    json_t *entry = NULL;
    size_t least = SIZE_MAX;
    json_object_foreach (table, key, entry) {
        char *end = NULL;
        const size_t id = strtoul(key, &end, 10);
        const char *name = field_text(entry, "content");
        if (end == key || *end || !name || id > INT32_MAX)
            return REFUSE("%s: added token '%s' needs an id and a content; download the file again",
                          path, key);
        least = size_min(least, id);
        field_set_size(tokenizer->special_ids, name, id);
        json_object_set_new(tokenizer->special_names, key, json_string(name));
    }
    /* A rank file that was cut at the end of a line would otherwise give other ids, silently. */
    if (least != tokenizer->ranks.count)
        return REFUSE("%s starts its special tokens at id %zu, but tiktoken.model has %zu tokens; "
                      "download both files again",
                      path, least, tokenizer->ranks.count);
    return STATUS_OK;
}

static int compile_pattern(struct tokenizer *tokenizer)
{
    int problem = 0;
    size_t offset = 0;
    tokenizer->pattern =
        pcre2_compile((PCRE2_SPTR)PIECE_PATTERN, PCRE2_ZERO_TERMINATED,
                      PCRE2_UTF | PCRE2_UCP | PCRE2_ANCHORED, &problem, &offset, NULL);
    if (!tokenizer->pattern)
        return FAIL("the tokenizer needs PCRE2 10.40 or later, with Unicode (error %d)", problem);
    tokenizer->has_jit = pcre2_jit_compile(tokenizer->pattern, PCRE2_JIT_COMPLETE) == 0;
    return STATUS_OK;
}

static int load(struct tokenizer *tokenizer, const char *model_dir)
{
    AUTO_FREE char *path = text_printf("%s/tiktoken.model", model_dir);
    if (!file_exists(path) || !file_exists(tokenizer->config_path))
        return REFUSE("%s is missing, and text needs the tokenizer; put the model's tiktoken.model "
                      "and tokenizer_config.json in that folder, or give token ids",
                      file_exists(path) ? tokenizer->config_path : path);
    TRY(ranks_load(path, &tokenizer->ranks));
    TRY(load_specials(tokenizer));
    return compile_pattern(tokenizer);
}

int tokenizer_open(const char *model_dir, struct tokenizer **tokenizer)
{
    struct tokenizer *made = allocate(1, sizeof *made);
    made->config_path = text_printf("%s/tokenizer_config.json", model_dir);
    made->special_ids = json_object();
    made->special_names = json_object();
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
    ranks_free(&tokenizer->ranks);
    pcre2_code_free(tokenizer->pattern);
    free(tokenizer->config_path);
    json_decref(tokenizer->special_ids);
    json_decref(tokenizer->special_names);
    free(tokenizer);
}

size_t tokenizer_block_length(struct span text)
{
    if (text.length <= BLOCK_CHARACTERS)
        return text.length;
    size_t at = 0;
    for (size_t characters = 0; at < text.length; at++)
        if (!utf8_continues(text.data[at]) && characters++ == BLOCK_CHARACTERS)
            break;
    return at;
}

/* The bytes before the first cut in an overlong run of blanks, or of anything else. */
static size_t part_length(struct span block)
{
    if (block.length <= RUN_CHARACTERS)
        return block.length;
    size_t at = 0, run = 0;
    for (bool in_blanks = false; at < block.length;) {
        uint32_t point = 0;
        const size_t bytes = utf8_decode(span_after(block, at), &point);
        const bool blank = point_is_blank(point);
        run = blank == in_blanks ? run + 1 : 1;
        if (run > RUN_CHARACTERS)
            break;
        in_blanks = blank;
        at += bytes;
    }
    return at;
}

static int encode_part(const struct tokenizer *tokenizer, struct span part, pcre2_match_data *match,
                       struct sequence *out)
{
    const size_t *bounds = pcre2_get_ovector_pointer(match);
    for (size_t at = 0; at < part.length; at = bounds[1]) {
        const int found = (tokenizer->has_jit ? pcre2_jit_match : pcre2_match)(
            tokenizer->pattern, (PCRE2_SPTR)part.data, part.length, at, PCRE2_NO_UTF_CHECK, match,
            NULL);
        if (found < 0)
            return FAIL("PCRE2 could not split the text into words (error %d)", found);
        ranks_encode_piece(&tokenizer->ranks, (struct span){part.data + at, bounds[1] - at}, out);
    }
    return STATUS_OK;
}

int tokenizer_encode(const struct tokenizer *tokenizer, struct span text, struct sequence *out)
{
    if (utf8_valid_length(text) != text.length)
        return REFUSE("the text is not UTF-8; convert it with iconv");
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    int status = match ? STATUS_OK : FAIL("out of memory");
    for (size_t block = 0; status == STATUS_OK && text.length > 0;) {
        block = block > 0 ? block : tokenizer_block_length(text);
        const size_t part = part_length(span_head(text, block));
        status = encode_part(tokenizer, span_head(text, part), match, out);
        text = span_after(text, part);
        block -= part;
    }
    pcre2_match_data_free(match);
    return status;
}

int32_t tokenizer_special(const struct tokenizer *tokenizer, const char *name)
{
    const json_t *id = json_object_get(tokenizer->special_ids, name);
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

size_t tokenizer_end_tokens(const struct tokenizer *tokenizer, int32_t ids[MAX_END_TOKENS])
{
    static const char *const NAMES[] = {"<|end_of_msg|>", "<|im_end|>", "[EOS]"};
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        ids[count] = tokenizer_special(tokenizer, NAMES[i]);
        count += ids[count] != NO_TOKEN;
    }
    return count;
}

struct span tokenizer_bytes(const struct tokenizer *tokenizer, int32_t id)
{
    const bool ordinary = id >= 0 && (size_t)id < tokenizer->ranks.count;
    return ordinary ? ranks_bytes(&tokenizer->ranks, id) : span_of("");
}

void tokenizer_spell(const struct tokenizer *tokenizer, int32_t id, struct buffer *text)
{
    const struct span bytes = tokenizer_bytes(tokenizer, id);
    if (bytes.length > 0) {
        buffer_add(text, bytes);
        return;
    }
    AUTO_FREE char *key = text_printf("%d", id);
    AUTO_FREE char *reserved = text_printf("<|reserved_token_%d|>", id);
    const char *name = field_text(tokenizer->special_names, key);
    buffer_add_text(text, name ? name : reserved);
}
