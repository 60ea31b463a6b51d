#include "tracer/routing/format/tokens.h"

#include "proto/util/alloc.h"

#include <stdio.h>

enum { CONTEXT_BEFORE = 8, CONTEXT_AFTER = 4, SPELLING_LIMIT_BYTES = 256 };

static uint32_t *read_ids(const json_t *listed)
{
    const size_t count = json_array_size(listed);
    uint32_t *ids = count ? allocate(count, sizeof *ids) : NULL;
    for (size_t place = 0; place < count; place++) {
        const json_t *id = json_array_get(listed, place);
        if (!json_is_integer(id) || (uint64_t)json_integer_value(id) >= WIDTH_LIMIT) {
            free(ids);
            return NULL;
        }
        ids[place] = (uint32_t)json_integer_value(id);
    }
    return ids;
}

struct traced_tokens traced_tokens_take(struct trace *trace)
{
    const json_t *lengths = json_object_get(trace->manifest, "sequence_lengths");
    struct traced_tokens tokens = {.rows = size_max(json_array_size(lengths), 1),
                                   .ids = read_ids(json_object_get(trace->manifest, "ids"))};
    tokens.spellings = tokens.ids ? json_object_get(trace->manifest, "spellings") : NULL;
    tokens.row_starts = allocate(tokens.rows + 1, sizeof *tokens.row_starts);
    for (size_t row = 0; row + 1 < tokens.rows; row++)
        tokens.row_starts[row + 1] =
            tokens.row_starts[row] + (size_t)json_integer_value(json_array_get(lengths, row));
    tokens.row_starts[tokens.rows] = trace->stored_tokens;
    json_object_del(trace->manifest, "ids");
    return tokens;
}

void traced_tokens_free(struct traced_tokens *tokens)
{
    free(tokens->row_starts);
    free(tokens->ids);
}

size_t traced_row_of(const struct traced_tokens *tokens, size_t place)
{
    size_t row = 0;
    for (size_t end = tokens->rows; end - row > 1;) {
        const size_t middle = (row + end) / 2;
        *(tokens->row_starts[middle] <= place ? &row : &end) = middle;
    }
    return row;
}

void traced_bytes(const struct traced_tokens *tokens, size_t place, GString *bytes)
{
    if (!tokens->spellings)
        return;
    char key[16];
    snprintf(key, sizeof key, "%u", tokens->ids[place]);
    const json_t *spelling = json_object_get(tokens->spellings, key);
    if (json_is_string(spelling))
        g_string_append_len(bytes, json_string_value(spelling),
                            (gssize)size_min(json_string_length(spelling), SPELLING_LIMIT_BYTES));
    for (size_t i = 0; i < size_min(json_array_size(spelling), SPELLING_LIMIT_BYTES); i++)
        g_string_append_c(bytes, (char)json_integer_value(json_array_get(spelling, i)));
}

char *traced_readable(const char *bytes, size_t length)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (const char *valid_end, *end = bytes + length; bytes < end; bytes = valid_end) {
        const bool is_whole = g_utf8_validate_len(bytes, (gsize)(end - bytes), &valid_end);
        g_string_append_len(text, bytes, valid_end - bytes);
        if (!is_whole)
            g_string_append_printf(text, "\\x%02x", (unsigned char)*valid_end++);
    }
    return text_printf("%s", text->str);
}

char *traced_text(const struct traced_tokens *tokens, size_t place)
{
    g_autoptr(GString) bytes = g_string_new(NULL);
    traced_bytes(tokens, place, bytes);
    return traced_readable(bytes->str, bytes->len);
}

static bool continues_character(char byte)
{
    return ((unsigned char)byte & 0xC0) == 0x80;
}

char *traced_context(const struct traced_tokens *tokens, size_t place)
{
    const size_t row = traced_row_of(tokens, place);
    const size_t first = place - size_min(CONTEXT_BEFORE, place - tokens->row_starts[row]);
    const size_t end = size_min(place + 1 + CONTEXT_AFTER, tokens->row_starts[row + 1]);
    g_autoptr(GString) bytes = g_string_new(NULL);
    size_t opening = 0, closing = 0;
    for (size_t at = first; at < end; at++) {
        opening = at == place ? bytes->len : opening;
        traced_bytes(tokens, at, bytes);
        closing = at == place ? bytes->len : closing;
    }
    /* The marks take in whole characters, and the ends leave out broken ones. */
    const char *text = bytes->str;
    while (opening > 0 && continues_character(text[opening]))
        opening--;
    while (continues_character(text[closing]))
        closing++;
    size_t start = 0;
    while (start < opening && continues_character(text[start]))
        start++;
    const char *stop = NULL;
    g_utf8_validate_len(text + closing, bytes->len - closing, &stop);
    AUTO_FREE char *before = traced_readable(text + start, opening - start),
                   *own = traced_readable(text + opening, closing - opening);
    return text_printf("%s⟦%s⟧%.*s", before, own, (int)(stop - (text + closing)), text + closing);
}
