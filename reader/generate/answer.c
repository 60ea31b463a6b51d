#include "reader/generate/answer.h"

#define REPLACEMENT "\xEF\xBF\xBD"

struct answer_text answer_new(void)
{
    return (struct answer_text){json_array(), g_string_new(NULL), .pending = g_string_new(NULL)};
}

/* Whether more bytes could yet make it a character. */
static bool is_unfinished(struct text_span bytes)
{
    enum { PARTIAL = -2 };
    return !memchr(bytes.data, '\0', size_min(bytes.length, 4)) &&
           g_utf8_get_char_validated(bytes.data, (gssize)bytes.length) == (gunichar)PARTIAL;
}

static void take_whole_characters(struct answer_text *answer)
{
    struct text_span rest = string_span(answer->pending);
    while (rest.length > 0 && !is_unfinished(rest)) {
        const size_t valid = utf8_valid_length(rest);
        string_add(answer->text, valid ? span_head(rest, valid) : span_of(REPLACEMENT));
        rest = span_after(rest, size_max(valid, 1));
    }
    g_string_erase(answer->pending, 0, (gssize)(answer->pending->len - rest.length));
}

static void drop_pending(struct answer_text *answer)
{
    if (answer->pending->len > 0 && answer->place == IN_TEXT)
        g_string_append(answer->text, REPLACEMENT);
    g_string_truncate(answer->pending, 0);
}

/* The prompt opened the first channel. One that follows it is announced on a line of its own. */
static void end_tag(struct answer_text *answer)
{
    if (answer->place == IN_OPENING_TAG) {
        g_string_append(answer->text, "\n[");
        take_whole_characters(answer);
        g_string_append(answer->text, "]\n");
    }
    drop_pending(answer);
    answer->place = IN_TEXT;
}

void answer_spell(struct answer_text *answer, const struct tokenizer *tokenizer, int32_t id,
                  bool is_chat)
{
    if (!tokenizer) {
        g_string_append(answer->text, answer->text->len ? "," : "");
        string_add_integer(answer->text, id);
        return;
    }
    const bool opens = id == tokenizer_special(tokenizer, "<|open|>");
    if (is_chat && (opens || id == tokenizer_special(tokenizer, "<|close|>"))) {
        drop_pending(answer);
        answer->place = opens ? IN_OPENING_TAG : IN_CLOSING_TAG;
    } else if (answer->place != IN_TEXT && id == tokenizer_special(tokenizer, "<|sep|>")) {
        end_tag(answer);
    } else {
        tokenizer_spell(tokenizer, id, answer->pending);
        if (answer->place == IN_TEXT)
            take_whole_characters(answer);
    }
}

void answer_end(struct answer_text *answer)
{
    drop_pending(answer);
    answer->has_ended = true;
}

void answer_free(struct answer_text *answer)
{
    json_decref(answer->ids);
    string_free(answer->text);
    string_free(answer->pending);
}
