/* In the chats of Kimi K2, K2.5 and Kimi-Linear, only its id says which function a call is to. So
   an id that is not "functions.NAME:N" is replaced by one that is. */
#pragma once

#include "reader/chat/conversation.h"

void kimi_add_call_id(GString *text, const struct call *call);
/* The id of the call that it answers, or its own if there is no such call. */
void kimi_add_result_id(GString *text, const struct result *result);
