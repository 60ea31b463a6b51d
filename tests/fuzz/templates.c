/* Parts: the choices below, what the program that renders a chat replies, a text for the chat, and
   the files that may hold a template. Jinja is not ours, so that program is left out. */
#include "proto/formats/tokens.h"
#include "proto/util/fields.h"
#include "reader/chat/renderer.h"
#include "reader/chat/template.h"
#include "tests/fuzz/harness/harness.h"

#include <sys/stat.h>
#include <unistd.h>

enum { CHOICES, REPLY, TEXT, TEMPLATE_JSON, TEMPLATE, TOOL_TEMPLATE };
enum { TOKENIZER, THINKING, EFFORT, OPENS_ANSWER, IS_PAIR, SWITCHES };
enum { PLAIN, STRIPPING, KIMI, TOKENIZERS };

static const struct parts *given;
static json_t *last_reply;

/* These three stand in for reader/chat/renderer.c, which the linker then leaves in its archive. */
int renderer_start(struct renderer *renderer, const json_t *setup)
{
    REQUIRE(json_object_get(json_object_get(setup, "templates"), "default"));
    const bool has_switches = choice(given, SWITCHES, 2);
    *renderer = (struct renderer){1, .reads_thinking = has_switches, .reads_effort = has_switches};
    return STATUS_OK;
}

int renderer_ask(struct renderer *renderer, const json_t *request, json_t **reply)
{
    REQUIRE(renderer->child && json_array_size(json_object_get(request, "messages")) > 0);
    const struct part text = given->at[REPLY];
    last_reply = json_loadb((const char *)text.data, text.size, JSON_ALLOW_NUL, NULL);
    *reply = json_incref(last_reply);
    return *reply ? STATUS_OK : REFUSE("the program has ended");
}

void renderer_stop(struct renderer *renderer)
{
    renderer->child = 0;
}

static void link_from_repository(const char *source, const char *name)
{
    AUTO_FREE char *path = repository_path(source);
    REQUIRE(symlink(path, name) == 0);
}

static void put_tokenizer_json(bool strips)
{
    AUTO_FREE char *path = repository_path("tests/families/tokenizer/tokenizer.json");
    json_auto_t *file = json_load_file(path, 0, NULL);
    const char *const flags[] = {"lstrip", "rstrip", "single_word", "normalized"};
    const json_t *added = json_object_get(file, "added_tokens");
    for (size_t i = 0; strips && i < json_array_size(added); i++)
        json_object_set_new(json_array_get(added, i), flags[i % COUNT_OF(flags)], json_true());
    if (strips)
        json_object_set_new(file, "normalizer", json_pack("{s:s}", "type", "NFC"));
    REQUIRE(json_dump_file(file, "tokenizer.json", 0) == 0);
}

/* Opening one takes far longer than a chat, so each is kept. */
static const struct tokenizer *tokenizer_of(size_t kind)
{
    static struct tokenizer *kept[TOKENIZERS];
    if (kept[kind])
        return kept[kind];
    REQUIRE(mkdir("tokenizer", 0700) == 0 && chdir("tokenizer") == 0);
    json_auto_t *config = json_pack("{s:s}", "model_type", kind == KIMI ? "kimi_k2" : "llama");
    REQUIRE(json_dump_file(config, "config.json", 0) == 0);
    link_from_repository(kind == KIMI ? "tests/fuzz/seeds/linear_specials.json"
                                      : "tests/families/tokenizer/tokenizer_config.json",
                         "tokenizer_config.json");
    if (kind == KIMI)
        link_from_repository("pipelines/demo/model/tiktoken.model", "tiktoken.model");
    else
        put_tokenizer_json(kind == STRIPPING);
    MUST(tokenizer_open(".", &kept[kind]));
    REQUIRE(tokenizer_bpe(kept[kind]) && chdir("..") == 0);
    return kept[kind];
}

static void make_chat(struct text_span text, bool is_pair, struct conversation *chat)
{
    chat->is_pair = is_pair;
    conversation_add_text(chat, ROLE_USER, text);
    conversation_add_text(chat, ROLE_ASSISTANT, text);
    struct message *answer = &chat->messages[1];
    answer->trained = true;
    if (is_pair)
        return;
    answer->reasoning = text;
    answer->calls = allocate(++answer->call_count, sizeof *answer->calls);
    *answer->calls = (struct call){.id = text, .name = span_of("look"), .written = text};
    conversation_add_text(chat, ROLE_TOOL, text);
    MUST(conversation_match_results(chat));
}

/* Whether the byte lies in one of the row's stretches of that name. */
static bool is_within(const json_t *row, const char *name, size_t byte)
{
    const json_t *bounds = json_object_get(row, name);
    size_t passed = 0;
    for (size_t i = 0; i < json_array_size(bounds); i++)
        passed += (size_t)json_integer_value(json_array_get(bounds, i)) <= byte;
    return passed % 2;
}

/* Where encoding changes no text: the tokens spell it, a control token holds no quoted byte, and
   it carries loss if all its bytes are trained. */
static void check_row(const struct tokenizer *tokenizer, const json_t *row,
                      const struct token_list *tokens)
{
    g_autoptr(GString) spelt = g_string_new(NULL);
    for (size_t i = 0; i < tokens->length; i++) {
        const size_t start = spelt->len;
        tokenizer_spell(tokenizer, tokens->ids[i], spelt);
        size_t quoted = 0, trained = 0;
        for (size_t at = start; at < spelt->len; at++) {
            quoted += is_within(row, "quoted", at);
            trained += is_within(row, "trained", at);
        }
        const struct added_token *added =
            added_numbered(&tokenizer_bpe(tokenizer)->added, tokens->ids[i]);
        REQUIRE(!added || !added->is_control || !quoted);
        REQUIRE(tokens->labels[i] == tokens->ids[i] ||
                (tokens->labels[i] == LABEL_MASKED && trained < spelt->len - start));
    }
    REQUIRE(span_equal(string_span(spelt), value_text(json_object_get(row, "text"))));
}

void fuzz(const struct parts *input)
{
    given = input;
    const size_t kind = choice(input, TOKENIZER, TOKENIZERS);
    const struct tokenizer *tokenizer = tokenizer_of(kind);
    REQUIRE(mkdir("additional_chat_templates", 0700) == 0);
    put_file("chat_template.json", input->at[TEMPLATE_JSON]);
    put_file("chat_template.jinja", input->at[TEMPLATE]);
    put_file("additional_chat_templates/tool_use.jinja", input->at[TOOL_TEMPLATE]);

    const struct text_span text = {(const char *)input->at[TEXT].data, input->at[TEXT].size};
    AUTO_CONVERSATION struct conversation chat = {0};
    make_chat(span_head(text, utf8_valid_length(text)), choice(input, IS_PAIR, 2), &chat);
    const struct dataset_settings settings = {
        .thinking = (const char *[]){"auto", "on", "off"}[choice(input, THINKING, 3)],
        .effort = choice(input, EFFORT, 2) ? "low" : "max",
        .given = {.thinking = true, .effort = choice(input, EFFORT, 2)}};

    struct chat_template *template = template_open(".", tokenizer, "2027-01-01");
    struct rendered_chat rendered = {0};
    const bool opens_answer = choice(input, OPENS_ANSWER, 2);
    if (accepted(template_render(template, &chat, &settings, opens_answer, &rendered))) {
        REQUIRE(rendered.count > 0);
        const json_t *rows = json_object_get(last_reply, "rows");
        for (size_t i = 0; kind != STRIPPING && i < json_array_size(rows); i++)
            check_row(tokenizer, json_array_get(rows, i), &rendered.rows[i]);
    }
    rendered_chat_free(&rendered);
    template_close(template);
    json_decref(last_reply);
    last_reply = NULL;
}
