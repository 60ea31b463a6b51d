#include "reader/chat/chat.h"

#include "reader/chat/format.h"

static const struct chat_format *const FORMATS[] = {&XTML_FORMAT, &LINEAR_FORMAT};

void render_special(struct rendering *to, const char *name)
{
    int32_t id = NO_TOKEN;
    if (to->status == STATUS_OK)
        to->status = tokenizer_require(to->tokenizer, name, &id);
    if (to->status == STATUS_OK)
        token_list_add(to->out, id);
}

void render_span(struct rendering *to, struct text_span text)
{
    if (to->status == STATUS_OK)
        to->status = tokenizer_encode(to->tokenizer, text, to->out);
}

void render_text(struct rendering *to, const char *text)
{
    render_span(to, span_of(text));
}

bool chat_wants_thinking(const struct conversation *chat, const char *setting)
{
    if (setting && !text_equal(setting, "auto"))
        return text_equal(setting, "on");
    for (size_t i = 0; i < chat->count; i++)
        if (chat->messages[i].reasoning.length > 0)
            return true;
    return false;
}

static const struct chat_format *format_of(const struct tokenizer *tokenizer)
{
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++)
        if (tokenizer_special(tokenizer, FORMATS[i]->marker) != NO_TOKEN)
            return FORMATS[i];
    return NULL;
}

bool chat_can_think(const struct tokenizer *tokenizer)
{
    const struct chat_format *format = format_of(tokenizer);
    return format && format->can_think;
}

static int render(const struct tokenizer *tokenizer, const struct conversation *chat,
                  const struct dataset_settings *settings, bool opens_answer,
                  struct token_list *out)
{
    const struct chat_format *format = format_of(tokenizer);
    if (!format)
        return REFUSE("the model's tokenizer_config.json has the special tokens of no chat format "
                      "that lazylora knows; give plain text or token ids");
    const char *effort = settings->effort;
    struct rendering to = {tokenizer, out, chat_wants_thinking(chat, settings->thinking),
                           effort ? effort : "max", STATUS_OK};
    if (to.thinking && !format->can_think)
        return REFUSE(
            "this model's chat format has no place for reasoning; leave it out with "
            "--thinking off, or if it is a <think> block, keep that as text with --markup text");
    format->preamble(&to, chat->tools);
    for (size_t i = 0; i < chat->count; i++) {
        const struct message *message = &chat->messages[i];
        message += format->sorts_results ? message->result.shift : 0;
        format->open_message(&to, message);
        const size_t first = out->length;
        format->finish_message(&to, message);
        if (message->trained)
            token_list_train_from(out, first);
    }
    if (opens_answer)
        format->open_message(&to, &(struct message){.role = ROLE_ASSISTANT});
    return to.status;
}

int chat_render(const struct tokenizer *tokenizer, const struct conversation *chat,
                const struct dataset_settings *settings, struct token_list *out)
{
    return render(tokenizer, chat, settings, false, out);
}

int chat_open_answer(const struct tokenizer *tokenizer, const struct conversation *chat,
                     const struct dataset_settings *settings, struct token_list *out)
{
    return render(tokenizer, chat, settings, true, out);
}
