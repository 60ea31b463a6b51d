#include "reader/dataset/rows/messages.h"

static const struct {
    const char *name;
    enum chat_role role;
} ROLES[] = {
    {"system", ROLE_SYSTEM},     {"user", ROLE_USER},          {"assistant", ROLE_ASSISTANT},
    {"tool", ROLE_TOOL},         {"developer", ROLE_SYSTEM},   {"human", ROLE_USER},
    {"gpt", ROLE_ASSISTANT},     {"observation", ROLE_TOOL},   {"function_call", ROLE_ASSISTANT},
    {"model", ROLE_ASSISTANT},   {"bot", ROLE_ASSISTANT},      {"ai", ROLE_ASSISTANT},
    {"chatgpt", ROLE_ASSISTANT}, {"prompter", ROLE_USER},      {"tool_call", ROLE_ASSISTANT},
    {"function", ROLE_TOOL},     {"tool_response", ROLE_TOOL}, {"function_response", ROLE_TOOL},
    {"ipython", ROLE_TOOL},
};

/* Takes `key`, or `other` if the first is absent or empty. */
static int take_either(struct reading *reading, json_t *members, const char *key, const char *other,
                       struct text_span *text)
{
    TRY(members_take_text(reading, members, key, text));
    return text->length > 0 ? STATUS_OK : members_take_text(reading, members, other, text);
}

static int add_reasoning(struct message *message, struct text_span reasoning)
{
    if (span_is_blank(reasoning))
        return STATUS_OK;
    if (message->reasoning.length > 0 && !span_equal(message->reasoning, reasoning))
        return REFUSE("it has reasoning in two places; keep one");
    message->reasoning = reasoning;
    return STATUS_OK;
}

static int read_part(struct reading *reading, const json_t *part, struct message *message)
{
    json_t *members = NULL;
    struct text_span type, text = value_text(part);
    if (value_is_text(part)) {
        message->parts[message->part_count++] = text;
        return STATUS_OK;
    }
    TRY(members_open(reading, part, "a part of the content", &members));
    TRY(members_take_text(reading, members, "type", &type));
    const bool is_reasoning = message->role == ROLE_ASSISTANT && message->part_count == 0 &&
                              meaning_of(type.data) == MEANS_REASONING;
    if (!is_reasoning && !span_equal(type, span_of("text")) &&
        !span_equal(type, span_of("input_text")) && !span_equal(type, span_of("output_text")))
        return REFUSE("a part of type '%.*s' cannot be rendered; keep only parts like "
                      "{\"type\": \"text\", \"text\": ...}, after any of type thinking",
                      SPAN_QUOTE(type));
    TRY(take_either(reading, members, type.data, "text", &text));
    if (text.length == 0)
        TRY(take_either(reading, members, "content", "value", &text));
    if (is_reasoning)
        TRY(add_reasoning(message, text));
    else
        message->parts[message->part_count++] = text;
    return members_finish(reading, members);
}

static int read_content(struct reading *reading, json_t *members, const char *key,
                        struct message *message)
{
    if (!json_object_get(members, key) && message->call_count + message->reasoning.length == 0)
        return REFUSE("field '%s' is missing; add it", key);
    const json_t *given = json_object_get(members, key);
    message->content_form = !given                ? CONTENT_ABSENT
                            : json_is_null(given) ? CONTENT_NULL
                                                  : CONTENT_GIVEN;
    if (!json_is_array(given))
        return members_take_text(reading, members, key, message_make_parts(message, 1));
    const json_t *list = members_take(reading, members, key);
    message->parts = allocate(json_array_size(list), sizeof *message->parts);
    for (size_t i = 0; i < json_array_size(list); i++)
        TRY(read_part(reading, json_array_get(list, i), message));
    return STATUS_OK;
}

static int read_arguments(struct reading *reading, json_t *arguments, struct call *call)
{
    if (value_is_text(arguments)) {
        call->written = value_text(arguments);
        call->is_exact = true;
        if (reading_parse(reading, call->written, &arguments) != STATUS_OK)
            return STATUS_OK; /* the chat format has a form for these */
    }
    if (arguments && !json_is_object(arguments))
        return REFUSE("field 'arguments' of the call to '%.*s' must be an object, but is of type "
                      "%s; mend it",
                      SPAN_QUOTE(call->name), value_type(arguments));
    call->arguments = arguments;
    return STATUS_OK;
}

static int read_call(struct reading *reading, const json_t *object, struct call *call)
{
    json_t *members = NULL;
    TRY(members_open(reading, object, "a tool call", &members));
    TRY(members_take_text(reading, members, "id", &call->id));
    members_take(reading, members, "type");
    members_take(reading, members, "index");
    const json_t *function = members_take(reading, members, "function");
    if (function) {
        TRY(members_finish(reading, members));
        TRY(members_open(reading, function, "field 'function'", &members));
    }
    TRY(members_take_text(reading, members, "name", &call->name));
    if (call->name.length == 0)
        return REFUSE("a tool call has no 'name'; add it");
    const char *key = value_is_empty(json_object_get(members, "parameters"))
                          ? "arguments"
                          : "parameters"; /* Llama's */
    TRY(read_arguments(reading, members_take(reading, members, key), call));
    return members_finish(reading, members);
}

static int read_calls(struct reading *reading, const json_t *list, bool is_exact,
                      struct message *message)
{
    if (json_array_size(list) > 0)
        message->calls = reallocate(message->calls, message->call_count + json_array_size(list),
                                    sizeof *message->calls);
    for (size_t i = 0; i < json_array_size(list); i++) {
        struct call *call = &message->calls[message->call_count++];
        *call = (struct call){.is_exact = is_exact};
        TRY(read_call(reading, json_array_get(list, i), call));
    }
    return STATUS_OK;
}

int message_add_calls(struct message *message, struct reading *reading, const json_t *calls)
{
    return read_calls(reading, calls, true, message);
}

/* One call or a list of them, as JSON or as text that spells it. */
static int take_calls(struct reading *reading, json_t *members, const char *key,
                      struct message *message)
{
    json_t *calls = members_take(reading, members, key);
    const bool is_spelled = value_is_text(calls);
    if (value_is_empty(calls))
        return STATUS_OK;
    if (is_spelled && reading_parse(reading, value_text(calls), &calls) != STATUS_OK)
        return REFUSE("the calls in field '%s': %s", key, error_message());
    if (!json_is_array(calls))
        calls = reading_keep(reading, json_pack("[O]", calls));
    return read_calls(reading, calls, is_spelled, message);
}

int message_apply_flag(struct message *message, const char *key, const json_t *flag)
{
    bool is_set = false;
    if (!value_flag(flag, &is_set))
        return REFUSE("field '%s' can only be 0 or 1, or true or false; mend it", key);
    const bool masks = meaning_of(key) == MEANS_MASKED;
    /* A weight of 1 is only the default, on whichever turn it stands. */
    if (is_set && !masks && message->role != ROLE_ASSISTANT && !strstr(key, "weight"))
        return REFUSE("field '%s' asks to train a %s message, and only the assistant's can be; "
                      "set it to 0 there",
                      key, role_name(message->role));
    message->trained = message->trained && is_set != masks;
    return STATUS_OK;
}

static int read_spelled_fields(struct reading *reading, json_t *members, struct message *message)
{
    const char *name = NULL;
    json_t *value = NULL;
    void *next = NULL;
    json_object_foreach_safe (members, next, name, value) {
        if (value_is_empty(value) || text_equal(name, "content"))
            continue;
        const enum meaning meaning = meaning_of(name);
        AUTO_FREE char *key = text_printf("%s", name);
        struct text_span reasoning;
        if (meaning == MEANS_TRAINED || meaning == MEANS_MASKED) {
            TRY(message_apply_flag(message, key, members_take(reading, members, key)));
        } else if (meaning == MEANS_REASONING && message->role == ROLE_ASSISTANT) {
            TRY(members_take_text(reading, members, key, &reasoning));
            TRY(add_reasoning(message, reasoning));
        }
    }
    return STATUS_OK;
}

static int read_role(struct text_span name, enum chat_role *role, bool *is_call_turn)
{
    AUTO_FREE char *key = members_key(name);
    *is_call_turn = text_equal(key, "function_call") || text_equal(key, "tool_call");
    for (size_t i = 0; i < COUNT_OF(ROLES); i++) {
        *role = ROLES[i].role;
        if (text_equal(key, ROLES[i].name))
            return STATUS_OK;
    }
    return REFUSE("the role is '%.*s'; make it system, user, assistant or tool", SPAN_QUOTE(name));
}

bool message_role(const json_t *object, enum chat_role *role)
{
    const json_t *name = json_object_get(object, "role");
    name = value_is_empty(name) ? json_object_get(object, "from") : name;
    return name && read_role(value_text(name), role, &(bool){false}) == STATUS_OK;
}

static int read_role_fields(struct reading *reading, json_t *members, struct message *message)
{
    if (message->role == ROLE_TOOL) {
        TRY(take_either(reading, members, "tool_call_id", "id", &message->result.call_id));
        TRY(members_take_text(reading, members, "tool", &message->result.tool));
    }
    TRY(read_spelled_fields(reading, members, message));
    return members_take_text(reading, members, "name", &message->name);
}

static int read_message(struct conversation *chat, struct reading *reading, const json_t *object,
                        bool trained)
{
    struct message *message = conversation_add_message(chat);
    json_t *members = NULL;
    struct text_span role;
    bool is_call_turn = false;
    TRY(members_open(reading, object, "a message", &members));
    members_drop_ignored(reading, members, object);
    if (!value_is_empty(json_object_get(members, "tools")))
        return REFUSE("field 'tools' cannot be rendered inside a message; move it to the row");
    const bool is_sharegpt =
        json_object_get(members, "from") && value_is_empty(json_object_get(members, "role"));
    const char *content_key =
        is_sharegpt && json_object_get(members, "value") ? "value" : "content";
    TRY(members_take_text(reading, members, is_sharegpt ? "from" : "role", &role));
    TRY(read_role(role, &message->role, &is_call_turn));
    message->trained = trained && message->role == ROLE_ASSISTANT;
    message->continues_turn = strcasecmp(role.data, "tool_call") == 0;
    chat->has_null_calls |= message->role != ROLE_ASSISTANT &&
                            (json_is_null(json_object_get(members, "tool_calls")) ||
                             json_is_null(json_object_get(members, "function_call")));
    TRY(read_role_fields(reading, members, message));
    if (message->role == ROLE_ASSISTANT) {
        TRY(take_calls(reading, members, "tool_calls", message));
        TRY(take_calls(reading, members, is_call_turn ? content_key : "function_call", message));
    }
    if (!is_call_turn)
        TRY(read_content(reading, members, content_key, message));
    return members_finish(reading, members);
}

int conversation_add_list(struct conversation *chat, struct reading *reading, const json_t *list,
                          const char *field, bool trained)
{
    if (json_array_size(list) == 0)
        return REFUSE("field '%s' has no message; add some, or remove the row", field);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (read_message(chat, reading, json_array_get(list, i), trained) != STATUS_OK)
            return REFUSE("field '%s', message %zu: %s", field, i + 1, error_message());
    return STATUS_OK;
}

int conversation_set_tools(struct conversation *chat, struct reading *reading, const json_t *list)
{
    if (json_array_size(list) == 0)
        return STATUS_OK;
    json_t *tools = reading_keep(reading, json_array());
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *tool = json_array_get(list, i);
        if (!json_is_object(tool))
            return REFUSE("field 'tools': entry %zu must be an object; mend it", i + 1);
        json_array_append_new(tools,
                              json_is_object(json_object_get(tool, "function"))
                                  ? json_incref(tool)
                                  : json_pack("{s:s, s:O}", "type", "function", "function", tool));
    }
    chat->tools = tools;
    return STATUS_OK;
}
