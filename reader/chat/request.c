#include "reader/chat/request.h"

#include "reader/chat/kimi_ids.h"

static json_t *string_of(struct text_span text)
{
    return json_stringn_nocheck(text.length ? text.data : "", text.length);
}

static void set_if_given(json_t *object, const char *key, struct text_span text)
{
    if (text.length > 0)
        json_object_set_new(object, key, string_of(text));
}

/* Templates expect arguments as an object, though OpenAI's format spells them as a string. */
static json_t *describe_call(const struct call *call, bool is_kimi)
{
    json_t *arguments = call->arguments        ? json_incref((json_t *)call->arguments)
                        : call->written.length ? string_of(call->written)
                                               : json_object();
    json_t *described = json_object();
    g_autoptr(GString) id = g_string_new(NULL);
    if (is_kimi)
        kimi_add_call_id(id, call);
    set_if_given(described, "id", is_kimi ? string_span(id) : call->id);
    json_object_update_new(described,
                           json_pack("{s:s, s:{s:o, s:o}}", "type", "function", "function", "name",
                                     string_of(call->name), "arguments", arguments));
    return described;
}

static json_t *describe_message(const struct message *message, bool with_reasoning, bool is_kimi)
{
    json_t *described = json_pack("{s:s}", "role", role_name(message->role));
    g_autoptr(GString) content = g_string_new(NULL);
    for (size_t i = 0; i < message->part_count; i++)
        string_add(content, message->parts[i]);
    if (message->call_count == 0 || message->content_form == CONTENT_GIVEN)
        json_object_set_new(described, "content", string_of(string_span(content)));
    else if (message->content_form == CONTENT_NULL)
        json_object_set_new(described, "content", json_null());
    /* Kimi heads a turn with its name, so one that the row lacks is not filled in. */
    set_if_given(described, "name",
                 message->role == ROLE_TOOL && !is_kimi ? message->result.tool : message->name);
    g_autoptr(GString) id = g_string_new(NULL);
    if (is_kimi)
        kimi_add_result_id(id, &message->result);
    set_if_given(described, "tool_call_id", is_kimi ? string_span(id) : message->result.call_id);
    if (with_reasoning) {
        set_if_given(described, "reasoning_content", message->reasoning);
        set_if_given(described, "thinking", message->reasoning); /* gpt-oss's name for it */
    }
    if (message->call_count > 0)
        json_object_set_new(described, "tool_calls", json_array());
    for (size_t i = 0; i < message->call_count; i++)
        json_array_append_new(json_object_get(described, "tool_calls"),
                              describe_call(&message->calls[i], is_kimi));
    return described;
}

/* Whatever is not asked for is left to the template's own default, which is how it is served. */
static json_t *variables_for(const struct dataset_settings *settings, bool has_reasoning)
{
    const char *thinking = settings->thinking, *effort = settings->effort;
    const bool is_off = text_equal(thinking, "off");
    json_t *variables =
        is_off || has_reasoning || text_equal(thinking, "on")
            ? json_pack("{s:b, s:b}", "enable_thinking", !is_off, "thinking", !is_off)
            : json_object();
    if (effort && !text_equal(effort, "max"))
        json_object_set_new(variables, "reasoning_effort", json_string(effort));
    return variables;
}

json_t *chat_request(const struct conversation *chat, const struct dataset_settings *settings,
                     bool opens_answer, bool is_kimi)
{
    json_t *messages = json_array(), *trained = json_array();
    const bool with_reasoning = !text_equal(settings->thinking, "off");
    bool has_reasoning = false;
    for (size_t i = 0; i < chat->count; i++) {
        json_array_append_new(messages,
                              describe_message(&chat->messages[i], with_reasoning, is_kimi));
        if (chat->messages[i].trained)
            json_array_append_new(trained, json_integer((json_int_t)i));
        has_reasoning = has_reasoning || chat->messages[i].reasoning.length > 0;
    }
    return json_pack("{s:o, s:O?, s:o, s:o, s:b}", "messages", messages, "tools", chat->tools,
                     "trained", trained, "variables", variables_for(settings, has_reasoning),
                     "opens_answer", opens_answer);
}
