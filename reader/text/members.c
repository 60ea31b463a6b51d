#include "reader/text/members.h"

#include <ctype.h>

/* Training without one of these would teach an answer to a question that was never asked. */
static const char *const UNRENDERED[] = {
    "image",       "images",          "image_url", "audio",     "audios",
    "video",       "videos",          "history",   "functions", "function_call",
    "tool_choice", "response_format", "refusal",   "tool_calls"};

void reading_free(struct reading *reading)
{
    json_decref(reading->kept);
    buffer_free(&reading->ignored);
    reading->kept = NULL;
}

json_t *reading_keep(struct reading *reading, json_t *value)
{
    if (!reading->kept)
        reading->kept = json_array();
    json_array_append_new(reading->kept, value);
    return value;
}

char *members_key(struct span name)
{
    struct buffer key = {0};
    buffer_add(&key, span_trim(name));
    for (char *letter = key.data; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return key.data;
}

int members_open(struct reading *reading, const json_t *object, const char *what, json_t **members)
{
    if (!json_is_object(object))
        return REFUSE("%s must be a JSON object, but this is of type %s; mend it", what,
                      value_type(object));
    *members = reading_keep(reading, json_object());
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach ((json_t *)object, name, value) {
        AUTO_FREE char *key = members_key(span_of(name));
        if (json_object_get(*members, key))
            return REFUSE("field '%s' appears twice, in different spellings; remove one", key);
        json_object_set_nocheck(*members, key, value);
    }
    return STATUS_OK;
}

json_t *members_take(struct reading *reading, json_t *members, const char *key)
{
    json_t *value = json_object_get(members, key);
    if (!value)
        return NULL;
    reading_keep(reading, json_incref(value));
    json_object_del(members, key);
    return json_is_null(value) ? NULL : value;
}

int members_take_text(struct reading *reading, json_t *members, const char *key, struct span *text)
{
    const json_t *value = members_take(reading, members, key);
    double number = 0;
    if (value_number(value, &number)) {
        AUTO_BUFFER struct buffer spelling = {0};
        value_write(value, VALUE_COMPACT, &spelling);
        value = reading_keep(reading, json_string(spelling.data));
    }
    if (value && !value_is_text(value))
        return REFUSE("field '%s' must be text, but is of type %s; mend it", key,
                      value_type(value));
    *text = value_text(value);
    return STATUS_OK;
}

int members_take_list(struct reading *reading, json_t *members, const char *key, json_t **list)
{
    *list = members_take(reading, members, key);
    if (value_is_text(*list)) {
        const struct span text = value_text(*list);
        *list = NULL;
        if (span_is_blank(text))
            return STATUS_OK;
        if (value_parse(text, list, NULL) != STATUS_OK)
            return REFUSE("field '%s' should hold a JSON list: %s", key, error_message());
        reading_keep(reading, *list);
    }
    if (*list && !json_is_array(*list))
        return REFUSE("field '%s' must be a list, but is of type %s; mend it", key,
                      value_type(*list));
    return STATUS_OK;
}

int members_finish(struct reading *reading, json_t *members, const char *prefix)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (members, key, value) {
        const bool is_default =
            text_equal(key, "tool_choice") && text_equal(json_string_value(value), "auto");
        if (value_is_empty(value) || is_default)
            continue;
        for (size_t i = 0; i < COUNT_OF(UNRENDERED); i++)
            if (text_equal(key, UNRENDERED[i]))
                return REFUSE("field '%s' cannot be rendered here; remove it, or write the row as "
                              "'messages' of text and tool calls",
                              key);
        buffer_add_text(&reading->ignored, prefix);
        buffer_add_text(&reading->ignored, key);
        buffer_add_text(&reading->ignored, "\n");
    }
    return STATUS_OK;
}
