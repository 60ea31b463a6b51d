#include "reader/chat/template.h"

#include "proto/util/embed.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"
#include "reader/chat/renderer.h"
#include "reader/chat/request.h"
#include "reader/tokenizer/config.h"

#include <pthread.h>

enum { TEMPLATE_LIMIT_BYTES = 1000000 };

/* Its makers publish this format as a program, and no template. */
EMBED(DEEPSEEK_V32_TEMPLATE, "reader/chat/deepseek_v32.jinja");

struct chat_template {
    const char *model_dir, *date;
    const struct tokenizer *tokenizer;
    pthread_mutex_t lock; /* over all that follows */
    bool has_started;
    struct renderer renderer; /* never started for a base model */
    int status;               /* once it has failed, every chat gets the same answer */
    char *problem;
};

struct chat_template *template_open(const char *model_dir, const struct tokenizer *tokenizer,
                                    const char *date)
{
    struct chat_template *template = allocate(1, sizeof *template);
    *template = (struct chat_template){model_dir, date, .tokenizer = tokenizer};
    pthread_mutex_init(&template->lock, NULL);
    return template;
}

void template_close(struct chat_template *template)
{
    if (!template)
        return;
    renderer_stop(&template->renderer);
    pthread_mutex_destroy(&template->lock);
    free(template->problem);
    free(template);
}

static int add_file(const char *folder, const char *file, const char *name, json_t *sources)
{
    AUTO_FREE char *path = text_printf("%s/%s", folder, file), *text = NULL;
    size_t bytes = 0;
    if (!file_exists(path))
        return STATUS_OK;
    TRY(file_load(path, TEMPLATE_LIMIT_BYTES, &text, &bytes));
    const struct text_span source = span_without_mark((struct text_span){text, bytes});
    if (json_object_set_new(sources, name, json_stringn(source.data, source.length)) != 0)
        return REFUSE("%s is not UTF-8; download it again", path);
    return STATUS_OK;
}

/* As in transformers, files come before the config, and "tool_use" serves chats with tools. */
static int find_sources(const struct chat_template *template, json_t *sources)
{
    const char *folder = template->model_dir;
    TRY(add_file(folder, "chat_template.jinja", "default", sources));
    TRY(add_file(folder, "additional_chat_templates/tool_use.jinja", "tool_use", sources));
    if (json_object_get(sources, "default"))
        return STATUS_OK;
    json_auto_t *config = json_copy((json_t *)tokenizer_config(template->tokenizer));
    if (value_is_empty(json_object_get(config, "chat_template")))
        json_object_del(config, "chat_template");
    TRY(tokenizer_config_complete(folder, "chat_template.json", config));
    json_t *given = json_object_get(config, "chat_template");
    if (value_text(given).length > 0)
        json_object_set(sources, "default", given);
    for (size_t i = 0; i < json_array_size(given); i++) {
        const json_t *entry = json_array_get(given, i);
        const char *name = field_text(entry, "name");
        if (text_equal(name, "default") || text_equal(name, "tool_use"))
            json_object_set(sources, name, json_object_get(entry, "template"));
    }
    if (!json_object_get(sources, "default") &&
        (!value_is_empty(given) || json_object_size(sources)))
        return REFUSE("%s has no chat template named default; put one in chat_template.jinja",
                      folder);
    return STATUS_OK;
}

static bool is_kimi(const struct tokenizer *tokenizer)
{
    return tokenizer_special(tokenizer, KIMI_TURN_MARKER) != NO_TOKEN;
}

static bool is_deepseek_v32(const struct tokenizer *tokenizer)
{
    return text_equal(tokenizer_model_type(tokenizer), "deepseek_v32") &&
           tokenizer_special(tokenizer, "<｜Assistant｜>") != NO_TOKEN;
}

static int start(struct chat_template *template)
{
    const struct tokenizer *tokenizer = template->tokenizer;
    json_auto_t *sources = json_object(), *controls = json_array(), *ends = json_array();
    TRY(find_sources(template, sources));
    if (json_object_size(sources) == 0 && is_deepseek_v32(tokenizer))
        json_object_set_new(sources, "default", json_string(DEEPSEEK_V32_TEMPLATE));
    if (json_object_size(sources) == 0)
        return STATUS_OK;
    const struct added_tokens *added = &tokenizer_bpe(tokenizer)->added;
    for (size_t i = 0; i < added->count; i++)
        if (added->tokens[i].is_control)
            json_array_append_new(controls, json_string(added->tokens[i].spelling->str));
    int32_t ids[MAX_END_TOKENS];
    for (size_t i = tokenizer_end_tokens(tokenizer, ids); i-- > 0;) {
        const struct added_token *token = added_numbered(added, ids[i]);
        if (token && token->is_control)
            json_array_append_new(ends, json_string(token->spelling->str));
    }
    json_auto_t *setup = json_pack("{s:O, s:o, s:s, s:O, s:O}", "templates", sources, "variables",
                                   tokenizer_config_named(tokenizer_config(tokenizer)), "date",
                                   template->date, "controls", controls, "ends", ends);
    json_object_set_new(setup, "is_kimi", json_boolean(is_kimi(tokenizer)));
    return renderer_start(&template->renderer, setup);
}

static int check_switches(const struct renderer *renderer, const struct dataset_settings *settings)
{
    if (settings->given.thinking && text_equal(settings->thinking, "on") &&
        !renderer->reads_thinking)
        return REFUSE("the model's chat template has no switch for thinking, so --thinking on "
                      "would change nothing; leave it out");
    if (settings->given.effort && !renderer->reads_effort)
        warning(
            "the model's chat template has no switch for effort, so --effort %s changes nothing",
            settings->effort);
    return STATUS_OK;
}

/* *reply stays NULL for a base model. */
static int ask(struct chat_template *template, const struct dataset_settings *settings,
               const json_t *request, json_t **reply)
{
    pthread_mutex_lock(&template->lock);
    if (!template->has_started && (template->status = start(template)) == STATUS_OK)
        template->status = check_switches(&template->renderer, settings);
    template->has_started = true;
    if (template->status == STATUS_OK && template->renderer.child)
        template->status = renderer_ask(&template->renderer, request, reply);
    if (template->status != STATUS_OK && !template->problem)
        template->problem = text_printf("%s", error_message());
    const int status = template->status;
    if (status != STATUS_OK)
        error_set("%s", template->problem);
    pthread_mutex_unlock(&template->lock);
    return status;
}

/* A reply may be a hostile template's. */
static int fail_on_reply(void)
{
    return FAIL("the model's chat template has upset the program that renders it");
}

/* The caller frees *bounds. */
static int read_bounds(const json_t *list, struct text_span text, size_t **bounds)
{
    const size_t count = json_array_size(list);
    *bounds = allocate(count, sizeof **bounds);
    for (size_t i = 0, last = 0; i < count; last = (*bounds)[i++]) {
        const size_t at = (*bounds)[i] = (size_t)json_integer_value(json_array_get(list, i));
        if (count % 2 || at < last || at > text.length || span_head_length(text, at) != at)
            return fail_on_reply();
    }
    return STATUS_OK;
}

static int encode_row(const struct bpe *bpe, const json_t *row, struct token_list *out)
{
    const struct text_span text = value_text(json_object_get(row, "text"));
    const json_t *quoted = json_object_get(row, "quoted"),
                 *trained = json_object_get(row, "trained");
    AUTO_FREE size_t *quoted_bounds = NULL, *trained_bounds = NULL;
    TRY(read_bounds(quoted, text, &quoted_bounds));
    TRY(read_bounds(trained, text, &trained_bounds));
    TRY(bpe_encode(bpe, text, (struct stretches){quoted_bounds, json_array_size(quoted)},
                   (struct stretches){trained_bounds, json_array_size(trained)}, out));
    return out->length > 0 ? STATUS_OK
                           : REFUSE("the model's chat template gives no text; give text rows");
}

/* Each side is encoded alone, as a prompt is when the model is asked to go on from it. */
static int encode_pair(const struct chat_template *template, const struct conversation *chat,
                       struct rendered_chat *rendered)
{
    if (!chat->is_pair || chat->tools || chat->messages[0].role != ROLE_USER)
        return REFUSE("%s has no chat template, as a base model has none; give it plain text or "
                      "prompt and completion, or put a template in its chat_template.jinja",
                      template->model_dir);
    const struct tokenizer *tokenizer = template->tokenizer;
    struct token_list *out = rendered->rows = allocate(++rendered->count, sizeof *out);
    int32_t first = NO_TOKEN, last = NO_TOKEN;
    TRY(tokenizer_text_start(tokenizer, &first));
    if (first != NO_TOKEN)
        token_list_add(out, first);
    TRY(tokenizer_encode(tokenizer, chat->messages[0].parts[0], out));
    const size_t prompt_length = out->length;
    if (chat->count > 1) {
        const struct message *answer = &chat->messages[1];
        TRY(tokenizer_encode(
            tokenizer, answer->with_markup.data ? answer->with_markup : answer->parts[0], out));
        TRY(tokenizer_text_end(tokenizer, &last));
        token_list_add(out, last);
    }
    token_list_train_from(out, prompt_length);
    rendered->is_rows_fault = true;
    return out->length > 0 ? STATUS_OK : REFUSE("the prompt is empty; remove the row");
}

static char *describe_left_out(const char *what)
{
    return text_printf("the model's chat template has no place for %s; %s", what,
                       text_equal(what, "reasoning")
                           ? "leave it out with --thinking off, or if it is a <think> block, keep "
                             "that as text with --markup text"
                           : "write that into the text of other messages and add --markup text, or "
                             "use another model");
}

int template_render(struct chat_template *template, const struct conversation *chat,
                    const struct dataset_settings *settings, bool opens_answer,
                    struct rendered_chat *rendered)
{
    json_auto_t *request = chat_request(chat, settings, opens_answer, is_kimi(template->tokenizer));
    json_auto_t *reply = NULL;
    TRY(ask(template, settings, request, &reply));
    if (!reply)
        return encode_pair(template, chat, rendered);
    const json_t *rows = json_object_get(reply, "rows");
    if (json_array_size(rows) == 0) {
        g_autoptr(GString) why = g_string_new(NULL);
        string_add_printable(why, value_text(json_object_get(reply, "error")));
        rendered->is_rows_fault = why->len > 0;
        return why->len > 0 ? REFUSE("%s", why->str) : fail_on_reply();
    }
    if (field_text(reply, "left_out"))
        rendered->left_out = describe_left_out(field_text(reply, "left_out"));
    rendered->is_thinking_off = field_true(reply, "thinking_off");
    rendered->count = json_array_size(rows);
    rendered->rows = allocate(rendered->count, sizeof *rendered->rows);
    for (size_t i = 0; i < rendered->count; i++)
        TRY(encode_row(tokenizer_bpe(template->tokenizer), json_array_get(rows, i),
                       &rendered->rows[i]));
    return STATUS_OK;
}

void rendered_chat_free(struct rendered_chat *rendered)
{
    for (size_t i = 0; i < rendered->count; i++)
        token_list_free(&rendered->rows[i]);
    free(rendered->rows);
    free(rendered->left_out);
    *rendered = (struct rendered_chat){0};
}
