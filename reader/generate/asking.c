#include "reader/generate/asking.h"

#include "reader/chat/chat.h"

struct asker asker_open(const struct job *job, const struct tokenizer *tokenizer)
{
    struct asker asker = {&job->settings, tokenizer, NULL};
    if (tokenizer && tokenizer_bpe(tokenizer))
        asker.template = template_open(job->model.tokenizer_folder, tokenizer, job->chat_date);
    return asker;
}

void asker_close(struct asker *asker)
{
    template_close(asker->template);
}

void asker_begin_chat(const struct asker *asker, struct conversation *chat)
{
    const char *system = asker->settings->system;
    if (system && system[0])
        conversation_add_text(chat, ROLE_SYSTEM, span_of(system));
}

int asker_prompt(const struct asker *asker, const struct conversation *chat,
                 struct token_list *prompt)
{
    const struct dataset_settings *settings = &asker->settings->dataset;
    if (!asker->template)
        return chat_open_answer(asker->tokenizer, chat, settings, prompt);
    __attribute__((cleanup(rendered_chat_free))) struct rendered_chat rendered = {0};
    TRY(template_render(asker->template, chat, settings, true, &rendered));
    if (rendered.left_out)
        return REFUSE("%s", rendered.left_out);
    *prompt = rendered.rows[--rendered.count];
    return STATUS_OK;
}
