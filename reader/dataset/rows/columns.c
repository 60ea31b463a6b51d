#include "reader/dataset/rows/columns.h"

static const char FIELDS[] =
    "instruction, input, output, context, response, prompt, completion, "
    "question, answer, system, text, messages, conversations, tools, "
    "input_ids, labels, history, reasoning_content, chosen, rejected, label, weight";

static bool is_field(const char *name)
{
    AUTO_FREE char *all = text_printf(" %s,", FIELDS);
    AUTO_FREE char *one = text_printf(" %s,", name);
    return strstr(all, one) != NULL;
}

static int add_pair(json_t *columns, struct text_span pair)
{
    const char *equals = memchr(pair.data, '=', pair.length);
    const size_t split = equals ? (size_t)(equals - pair.data) : pair.length;
    AUTO_FREE char *left = members_key(span_head(pair, split));
    AUTO_FREE char *right = members_key(span_after(pair, split + 1));
    /* NAME=FIELD is as natural to type, and is clear unless both sides are fields. */
    const char *field = is_field(left) ? left : right, *name = field == left ? right : left;
    if (!is_field(field) || !name[0])
        return REFUSE("--columns: '%.*s' is not FIELD=NAME; the fields are %s", SPAN_QUOTE(pair),
                      FIELDS);
    if (json_object_get(columns, field))
        return REFUSE("--columns names the field '%s' twice; keep one", field);
    json_object_set_new(columns, field, json_string(name));
    return STATUS_OK;
}

int columns_parse(const char *flag, json_t **columns)
{
    json_auto_t *parsed = json_object();
    for (const char *at = flag; at && *at;) {
        const size_t length = strcspn(at, ",");
        TRY(add_pair(parsed, (struct text_span){at, length}));
        at += length + (at[length] == ',');
    }
    *columns = json_incref(parsed);
    return STATUS_OK;
}

json_t *columns_ignored(const char *flag)
{
    json_t *names = json_object();
    for (const char *at = flag; at && *at;) {
        const size_t length = strcspn(at, ",");
        AUTO_FREE char *name = members_key((struct text_span){at, length});
        json_object_set(names, name, json_true());
        at += length + (at[length] == ',');
    }
    return names;
}

uint32_t columns_present(const json_t *columns, const json_t *members)
{
    uint32_t present = 0, bit = 1;
    const char *field = NULL;
    json_t *name = NULL;
    json_object_foreach ((json_t *)columns, field, name) {
        present |= json_object_get(members, json_string_value(name)) ? bit : 0;
        bit <<= 1;
    }
    return present;
}

int columns_check_present(const json_t *columns, uint32_t present)
{
    const char *field = NULL;
    json_t *name = NULL;
    json_object_foreach ((json_t *)columns, field, name) {
        if (!(present & 1))
            return REFUSE("there is no column '%s'; mend --columns", json_string_value(name));
        present >>= 1;
    }
    return STATUS_OK;
}

void columns_set_aside(json_t *members, const char *key)
{
    AUTO_FREE char *aside = text_printf("%s (replaced)", key);
    json_object_set(members, aside, json_object_get(members, key));
    json_object_del(members, key);
}

bool columns_apply(const json_t *columns, json_t *members)
{
    if (json_object_size(columns) == 0)
        return false;
    json_auto_t *renamed = json_object();
    const char *field = NULL;
    json_t *value = NULL;
    json_object_foreach ((json_t *)columns, field, value)
        json_object_set(renamed, field, json_object_get(members, json_string_value(value)));
    json_object_foreach ((json_t *)columns, field, value)
        json_object_del(members, json_string_value(value));
    json_object_foreach (renamed, field, value) {
        columns_set_aside(members, field);
        json_object_set(members, field, value);
    }
    return json_object_size(renamed) > 0;
}
