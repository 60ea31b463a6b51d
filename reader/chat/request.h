#pragma once

#include "proto/run/dataset_settings.h"
#include "reader/chat/conversation.h"

/* A chat in the form that transformers gives to templates, with what the renderer is to do with
   it. Write it with value_write(). The caller releases it. */
json_t *chat_request(const struct conversation *chat, const struct dataset_settings *settings,
                     bool opens_answer, bool is_kimi);
