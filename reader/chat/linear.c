/* Kimi-Linear's chat format. Its template makes one string, so all the text between two special
   tokens is encoded together. */
#include "reader/chat/format.h"
#include "reader/chat/kimi_ids.h"

static void preamble(struct rendering *to, const json_t *tools)
{
    if (!tools)
        return;
    g_autoptr(GString) text = g_string_new(NULL);
    value_write(tools, VALUE_SORTED, text);
    render_special(to, "<|im_system|>");
    render_text(to, "tool_declare");
    render_special(to, "<|im_middle|>");
    render_span(to, string_span(text));
    render_special(to, "<|im_end|>");
}

static void open_message(struct rendering *to, const struct message *message)
{
    render_special(to, message->role == ROLE_USER        ? "<|im_user|>"
                       : message->role == ROLE_ASSISTANT ? "<|im_assistant|>"
                                                         : "<|im_system|>");
    render_span(to, message->name.length > 0 ? message->name : span_of(role_name(message->role)));
    render_special(to, "<|im_middle|>");
}

static void render_call(struct rendering *to, const struct call *call)
{
    g_autoptr(GString) id = g_string_new(NULL);
    g_autoptr(GString) arguments = g_string_new(NULL);
    kimi_add_call_id(id, call);
    if (call->written.data)
        string_add(arguments, call->written);
    else if (call->arguments)
        value_write(call->arguments, VALUE_SPACED, arguments);
    else
        g_string_append(arguments, "{}");
    render_special(to, "<|tool_call_begin|>");
    render_span(to, string_span(id));
    render_special(to, "<|tool_call_argument_begin|>");
    render_span(to, string_span(arguments));
    render_special(to, "<|tool_call_end|>");
}

static void finish_message(struct rendering *to, const struct message *message)
{
    g_autoptr(GString) text = g_string_new(NULL);
    if (message->role == ROLE_TOOL) {
        g_string_append(text, "## Return of ");
        kimi_add_result_id(text, &message->result);
        g_string_append(text, "\n");
    }
    for (size_t i = 0; i < message->part_count; i++)
        string_add(text, message->parts[i]);
    render_span(to, string_span(text));
    if (message->call_count > 0) {
        render_special(to, "<|tool_calls_section_begin|>");
        for (size_t i = 0; i < message->call_count; i++)
            render_call(to, &message->calls[i]);
        render_special(to, "<|tool_calls_section_end|>");
    }
    render_special(to, "<|im_end|>");
}

const struct chat_format LINEAR_FORMAT = {
    .marker = KIMI_TURN_MARKER,
    .preamble = preamble,
    .open_message = open_message,
    .finish_message = finish_message,
};
