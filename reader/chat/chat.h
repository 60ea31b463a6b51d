/* Chats to tokens, in the format that the tokenizer's special tokens belong to. */
#pragma once

#include "proto/run/dataset_settings.h"
#include "reader/chat/conversation.h"
#include "reader/tokenizer/tokenizer.h"

/* Appends the chat, with loss on its trained turns. */
int chat_render(const struct tokenizer *tokenizer, const struct conversation *chat,
                const struct dataset_settings *settings, struct token_list *out);

bool chat_can_think(const struct tokenizer *tokenizer);
bool chat_wants_thinking(const struct conversation *chat, const char *setting); /* of --thinking */

/* Appends the chat and the start of the next answer. */
int chat_open_answer(const struct tokenizer *tokenizer, const struct conversation *chat,
                     const struct dataset_settings *settings, struct token_list *out);
