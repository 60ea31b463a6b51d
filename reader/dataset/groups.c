#include "reader/dataset/groups.h"

#include "reader/text/value.h"

enum { GROUP_LIMIT = 256 };

/* The number 1 in JSON and the cell "1" of a table are one group. */
static GString *name_of(const json_t *value)
{
    g_autoptr(GString) written = g_string_new(NULL);
    if (value_is_text(value))
        string_add(written, span_trim(value_text(value)));
    else if (!value_is_empty(value))
        value_write(value, VALUE_COMPACT, written);
    GString *name = g_string_new(written->len ? NULL : "(none)");
    string_add_printable(name, string_span(written));
    return name;
}

int group_of(const struct example *example, const struct data_request *request, size_t *index)
{
    g_autoptr(GString) name = name_of(example->group);
    const json_t *known = json_object_get(request->groups, name->str);
    *index = known ? (size_t)json_integer_value(known) : json_object_size(request->groups);
    if (*index == GROUP_LIMIT)
        return REFUSE("%s, line %zu: '%s' has over %d values, the limit for groups; give "
                      "--group-by another column, or give --each-row",
                      example->file, example->line, request->group_by, GROUP_LIMIT);
    if (!known)
        json_object_set_new(request->groups, name->str, json_integer((json_int_t)*index));
    return STATUS_OK;
}
