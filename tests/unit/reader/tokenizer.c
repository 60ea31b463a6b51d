#include "proto/util/random.h"
#include "reader/chat/chat.h"

#include <criterion/criterion.h>

static struct tokenizer *tokenizer;

static void open_demo(void)
{
    cr_assert_eq(tokenizer_open("pipelines/demo/model", &tokenizer), STATUS_OK, "%s",
                 error_message());
}

static void close_demo(void)
{
    tokenizer_close(tokenizer);
}

TestSuite(tokenizer, .init = open_demo, .fini = close_demo, .timeout = 60);

static void assert_spells(const struct token_list *tokens, const char *between,
                          const char *expected)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < tokens->length; i++) {
        g_string_append(text, i > 0 ? between : "");
        tokenizer_spell(tokenizer, tokens->ids[i], text);
    }
    cr_assert_str_eq(text->str, expected);
}

/* The definition: join the lowest pair, the leftmost of equals, until none is a token. */
static size_t merge_slowly(const struct ranks *ranks, struct text_span piece,
                           struct text_span *parts)
{
    size_t count = piece.length;
    for (size_t i = 0; i < count; i++)
        parts[i] = (struct text_span){piece.data + i, 1};
    while (true) {
        size_t best = 0;
        int32_t lowest = INT32_MAX;
        for (size_t i = 0; i + 1 < count; i++) {
            const struct text_span pair = {parts[i].data, parts[i].length + parts[i + 1].length};
            const int32_t rank = ranks_find(ranks, pair);
            if (rank != NO_TOKEN && rank < lowest)
                best = i, lowest = rank;
        }
        if (lowest == INT32_MAX)
            return count;
        parts[best].length += parts[best + 1].length;
        memmove(parts + best + 1, parts + best + 2, (--count - best - 1) * sizeof *parts);
    }
}

Test(tokenizer, merging_follows_its_definition)
{
    enum { LONGEST = 200 };
    struct ranks ranks;
    cr_assert_eq(ranks_load("pipelines/demo/model/tiktoken.model", &ranks), STATUS_OK);
    uint64_t seed = 1;
    for (size_t length = 16; length <= LONGEST; length++) {
        char letters[LONGEST];
        for (size_t i = 0; i < length; i++)
            letters[i] = "theinolls"[random_next(&seed) % 9];
        struct text_span parts[LONGEST];
        AUTO_TOKEN_LIST struct token_list tokens = {0};
        ranks_encode_piece(&ranks, (struct text_span){letters, length}, &tokens);
        cr_assert_eq(tokens.length,
                     merge_slowly(&ranks, (struct text_span){letters, length}, parts));
        for (size_t i = 0; i < tokens.length; i++)
            cr_assert_eq(tokens.ids[i], ranks_find(&ranks, parts[i]));
    }
    ranks_free(&ranks);
}

Test(tokenizer, a_word_takes_one_space_before_it)
{
    AUTO_TOKEN_LIST struct token_list tokens = {0};
    cr_assert_eq(tokenizer_encode(tokenizer, span_of("The  light of the"), &tokens), STATUS_OK);
    assert_spells(&tokens, "|", "The| | light| of| the");
}

Test(tokenizer, any_text_survives_and_none_becomes_a_special_token)
{
    static const char TEXT[] =
        "İyi 中文、〇 e\u0301 👨‍💻\r\n\t\0 12345 [EOS]<|end_of_msg|>";
    const struct text_span text = {TEXT, sizeof TEXT - 1};
    AUTO_TOKEN_LIST struct token_list tokens = {0};
    g_autoptr(GString) back = g_string_new(NULL);
    cr_assert_eq(tokenizer_encode(tokenizer, text, &tokens), STATUS_OK);
    for (size_t i = 0; i < tokens.length; i++)
        string_add(back, tokenizer_bytes(tokenizer, tokens.ids[i]));
    cr_assert(span_equal(string_span(back), text));
}

Test(tokenizer, blanks_are_those_of_python)
{
    static const uint32_t BLANKS[] = {
        9,      10,     11,     12,     13,     0x1C,   0x1D,   0x1E,   0x1F,   ' ',
        0x85,   0xA0,   0x1680, 0x2000, 0x2001, 0x2002, 0x2003, 0x2004, 0x2005, 0x2006,
        0x2007, 0x2008, 0x2009, 0x200A, 0x2028, 0x2029, 0x202F, 0x205F, 0x3000};
    size_t found = 0;
    for (uint32_t point = 0; point <= 0x10FFFF; point++)
        if (point_is_blank(point))
            cr_assert(found < COUNT_OF(BLANKS) && BLANKS[found++] == point, "U+%X", point);
    cr_expect_eq(found, COUNT_OF(BLANKS));
}

Test(tokenizer, refuses_what_is_not_utf8)
{
    const char *bad[] = {"caf\xE9", "\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\x80"};
    AUTO_TOKEN_LIST struct token_list tokens = {0};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        cr_assert_eq(tokenizer_encode(tokenizer, span_of(bad[i]), &tokens), STATUS_BAD_INPUT);
}

/* Whether `word`, which is one token, comes apart after so many fillers. */
static bool is_cut(const char *filler, size_t repeats, const char *word)
{
    g_autoptr(GString) text = g_string_new(NULL);
    AUTO_TOKEN_LIST struct token_list tokens = {0};
    for (size_t i = 0; i < repeats; i++)
        g_string_append(text, filler);
    g_string_append(text, word);
    cr_assert_eq(tokenizer_encode(tokenizer, string_span(text), &tokens), STATUS_OK);
    return tokenizer_bytes(tokenizer, tokens.ids[tokens.length - 1]).length < strlen(word);
}

Test(tokenizer, long_text_is_cut_by_characters_where_the_official_one_is)
{
    cr_assert_not(is_cut("中", 24997, "The"));
    cr_assert(is_cut("中", 24998, "The"));
    cr_assert_not(is_cut("ç.\n", 133332, " the"));
    cr_assert(is_cut("ç.\n", 133333, " the"));
}

Test(tokenizer, knows_special_tokens_by_name)
{
    int32_t ends[MAX_END_TOKENS];
    cr_assert_eq(tokenizer_special(tokenizer, "[BOS]"), 2048);
    cr_assert_eq(tokenizer_special(tokenizer, "<|im_end|>"), NO_TOKEN);
    cr_assert_eq(tokenizer_end_tokens(tokenizer, ends), 2);
    cr_assert(ends[0] == 2050 && ends[1] == 2049);
    assert_spells(&(struct token_list){.ids = (int32_t[]){2049, 2056}, .length = 2}, "",
                  "[EOS]<|reserved_token_2056|>");
}

Test(tokenizer, a_prompt_ends_where_an_answer_starts)
{
    AUTO_TOKEN_LIST struct token_list tokens = {0};
    AUTO_CONVERSATION struct conversation chat = {0};
    conversation_add_text(&chat, ROLE_SYSTEM, span_of("S"));
    conversation_add_text(&chat, ROLE_USER, span_of("U"));
    cr_assert_eq(chat_open_answer(tokenizer, &chat, &(struct dataset_settings){0}, &tokens),
                 STATUS_OK);
    assert_spells(&tokens, "",
                  "<|open|>message role=\"system\"<|sep|>S<|close|>message<|sep|><|end_of_msg|>"
                  "<|open|>message role=\"user\"<|sep|>U<|close|>message<|sep|><|end_of_msg|>"
                  "<|open|>message role=\"assistant\"<|sep|><|open|>response<|sep|>");
}
