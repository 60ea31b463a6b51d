/* The messages and tools of a row, in the spellings of OpenAI, ShareGPT and their kin. */
#pragma once

#include "reader/chat/conversation.h"
#include "reader/dataset/rows/members.h"

/* Makes each of the `calls`, which were parsed from text, one of the message's. */
int message_add_calls(struct message *message, struct reading *reading, const json_t *calls);
/* Applies the value of a field that says whether the message is trained. */
int message_apply_flag(struct message *message, const char *key, const json_t *flag);
/* Appends OpenAI or ShareGPT messages. `field` names the list in errors. */
int conversation_add_list(struct conversation *chat, struct reading *reading, const json_t *list,
                          const char *field, bool trained);
int conversation_set_tools(struct conversation *chat, struct reading *reading, const json_t *list);
/* False if `object` is no message, or names no role. */
bool message_role(const json_t *object, enum chat_role *role);
