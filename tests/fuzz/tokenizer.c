/* Parts: tiktoken.model or tokenizer.json, tokenizer_config.json, and a text to encode. */
#include "reader/chat/chat.h"
#include "tests/fuzz/harness/harness.h"

#include <unistd.h>

enum { RANKS, CONFIG, TEXT };

/* Whatever the ranks are, the tokens spell the text. */
static void check_round_trip(const struct tokenizer *tokenizer, struct text_span text)
{
    AUTO_TOKEN_LIST struct token_list tokens = {0};
    g_autoptr(GString) spelt = g_string_new(NULL);
    if (!accepted(tokenizer_encode(tokenizer, text, &tokens)))
        return;
    for (size_t i = 0; i < tokens.length; i++)
        tokenizer_spell(tokenizer, tokens.ids[i], spelt);
    /* A tokenizer.json may normalise, strip and remove. */
    REQUIRE(tokenizer_bpe(tokenizer) || span_equal(string_span(spelt), text));
}

/* No special token passes for an ordinary one, and each is spelt by a name. */
static void check_specials(const struct tokenizer *tokenizer)
{
    int32_t ends[MAX_END_TOKENS];
    for (size_t i = tokenizer_end_tokens(tokenizer, ends); i-- > 0;)
        REQUIRE(ends[i] >= 0 && tokenizer_bytes(tokenizer, ends[i]).length == 0);
    AUTO_TOKEN_LIST struct token_list tokens = {0};
    g_autoptr(GString) spelt = g_string_new(NULL);
    AUTO_CONVERSATION struct conversation chat = {0};
    conversation_add_text(&chat, ROLE_SYSTEM, span_of("Be brief."));
    conversation_add_text(&chat, ROLE_USER, span_of("Hello"));
    if (!accepted(chat_open_answer(tokenizer, &chat, &(struct dataset_settings){0}, &tokens)))
        return;
    for (size_t i = 0; i < tokens.length; i++)
        tokenizer_spell(tokenizer, tokens.ids[i], spelt);
    REQUIRE(memmem(spelt->str, spelt->len, "Hello", strlen("Hello")));
}

void fuzz(const struct parts *input)
{
    const bool is_json = input->at[RANKS].size > 0 && input->at[RANKS].data[0] == '{';
    unlink(TOKENIZER_FILES[!is_json]);
    put_file(TOKENIZER_FILES[is_json], input->at[RANKS]);
    put_file("tokenizer_config.json", input->at[CONFIG]);
    struct tokenizer *tokenizer = NULL;
    if (!accepted(tokenizer_open(".", &tokenizer)))
        return;
    const struct text_span text = {(const char *)input->at[TEXT].data, input->at[TEXT].size};
    check_round_trip(tokenizer, text);
    check_round_trip(tokenizer, span_head(text, utf8_valid_length(text)));
    if (!is_json)
        check_specials(tokenizer);
    tokenizer_close(tokenizer);
}
