/* Chats to prompts, in the format of a job's model. */
#pragma once

#include "proto/run/job.h"
#include "reader/chat/template.h"

struct asker {
    const struct settings *settings;
    const struct tokenizer *tokenizer;
    struct chat_template *template; /* with a tokenizer.json */
};

/* `tokenizer` may be NULL if nothing will be asked. */
struct asker asker_open(const struct job *job, const struct tokenizer *tokenizer);
void asker_close(struct asker *asker);

/* Adds the job's system message, if it has one, to an empty chat. */
void asker_begin_chat(const struct asker *asker, struct conversation *chat);
/* Fills an empty list with the chat and the start of the next answer. */
int asker_prompt(const struct asker *asker, const struct conversation *chat,
                 struct token_list *prompt);
