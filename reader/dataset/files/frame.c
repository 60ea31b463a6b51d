#include "reader/dataset/files/frame.h"

#include "reader/dataset/rows/columns.h"

static bool names_a_shape(const json_t *object, const struct row_rules *rules)
{
    __attribute__((cleanup(reading_free))) struct reading reading = {0};
    json_t *members = NULL;
    if (members_open(&reading, object, "a row", &members) != STATUS_OK)
        return false;
    columns_apply(rules->columns, members);
    return row_has_shape(members, true);
}

/* orient="split": names under "columns", and a list for each row under "data". */
static json_t *rows_of_lists(const json_t *names, const json_t *lists)
{
    json_auto_t *rows = json_array();
    for (size_t i = 0; i < json_array_size(lists); i++) {
        const json_t *cells = json_array_get(lists, i);
        json_t *row = json_object();
        json_array_append_new(rows, row);
        for (size_t at = 0; at < json_array_size(cells); at++)
            json_object_set(row, value_text(json_array_get(names, at)).data,
                            json_array_get(cells, at));
        if (json_object_size(row) != json_array_size(names))
            return NULL;
    }
    return json_incref(rows);
}

/* orient="columns", the default: under each name, an object from row label to cell. */
static json_t *rows_of_columns(json_t *columns)
{
    json_auto_t *by_label = json_object();
    const char *name = NULL, *label = NULL;
    json_t *column = NULL, *cell = NULL;
    json_object_foreach (columns, name, column) {
        json_object_foreach (column, label, cell) {
            if (!json_object_get(by_label, label))
                json_object_set_new(by_label, label, json_object());
            json_object_set(json_object_get(by_label, label), name, cell);
        }
    }
    return json_incref(by_label);
}

json_t *frame_rows(json_t *object, const struct row_rules *rules)
{
    json_t *data = json_object_get(object, "data"), *names = json_object_get(object, "columns");
    const bool has_shape = names_a_shape(object, rules);
    if (!has_shape && json_is_array(data) && json_is_array(names))
        return rows_of_lists(names, data);
    if (!has_shape && json_is_array(data) && json_is_object(json_object_get(object, "schema")))
        return json_incref(data); /* orient="table" */
    const char *key = NULL;
    json_t *value = NULL, *first = json_object_iter_value(json_object_iter(object));
    json_object_foreach (object, key, value)
        if (json_object_size(value) == 0)
            return NULL;
    if (!first || row_is_message(first) ||
        json_object_get(json_object_get(object, "chosen"), "input_ids"))
        return NULL;
    const bool is_by_label = !has_shape && names_a_shape(first, rules); /* orient="index" */
    json_auto_t *by_label = is_by_label ? json_incref(object) : rows_of_columns(object);
    json_t *rows = json_array();
    json_object_foreach (by_label, key, value)
        json_array_append(rows, value);
    return rows;
}
