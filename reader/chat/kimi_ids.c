#include "reader/chat/kimi_ids.h"

void kimi_add_call_id(GString *text, const struct call *call)
{
    g_autoptr(GString) stem = g_string_new("functions.");
    string_add(stem, call->name);
    g_string_append(stem, ":");
    if (call->id.length > stem->len &&
        span_equal(span_head(call->id, stem->len), string_span(stem))) {
        string_add(text, call->id);
        return;
    }
    string_add(text, string_span(stem));
    string_add_integer(text, (int64_t)call->number);
}

void kimi_add_result_id(GString *text, const struct result *result)
{
    if (result->call)
        kimi_add_call_id(text, result->call);
    else
        string_add(text, result->call_id);
}
