#include "tracer/report/routing.h"

#include "proto/util/alloc.h"
#include "proto/util/files.h"
#include "tracer/report/passages.h"
#include "tracer/routing/analysis/divergence.h"
#include "tracer/routing/analysis/table.h"

enum {
    SECTIONS_SHOWN = 16,
    COUNTS_SHOWN = 340000, /* four groups of Kimi K3 */
    MASSIVE_SHOWN = 100,
    ROWS_SHOWN = 1500, /* of any other table */
    LOSSES_LIMIT_BYTES = 1 << 26,
};

static json_t *describe_tables(void)
{
    json_t *tables = json_object();
    for (const struct statistics_table *table = TABLES; table < TABLES + TABLE_TOKENS; table++) {
        json_t *columns = json_array();
        for (const struct statistics_column *column = table->columns; column->key; column++)
            json_array_append_new(columns,
                                  json_pack("{s:s, s:s, s:s*}", "key", column->key, "heading",
                                            column->heading, "meaning", column->meaning));
        json_object_set_new(tables, table->name,
                            json_pack("{s:s, s:o}", "title", table->title, "columns", columns));
    }
    return tables;
}

/* What was there is counted under "whole_sizes". */
static void keep_first(json_t *section, const char *name, size_t most)
{
    json_t *rows = json_object_get(section, name);
    if (json_array_size(rows) <= most)
        return;
    json_object_update_missing_new(section, json_pack("{s:{}}", "whole_sizes"));
    field_set_size(json_object_get(section, "whole_sizes"), name, json_array_size(rows));
    while (json_array_size(rows) > most)
        json_array_remove(rows, json_array_size(rows) - 1);
}

static void trim_section(json_t *section, size_t *counts_left)
{
    static const char *const unused[] = {"adapter" /* a local path */, "rows", "prefix_curves"};
    for (size_t i = 0; i < COUNT_OF(unused); i++)
        json_object_del(section, unused[i]);
    keep_first(section, "massive", MASSIVE_SHOWN);
    keep_first(section, "together", ROWS_SHOWN / 3);
    const json_t *load = json_object_get(section, "load");
    const size_t counts = json_array_size(load) * field_size(section, "experts");
    for (size_t i = 0; i < json_array_size(load); i++) {
        json_object_del(json_array_get(load, i), "dead_experts");
        json_object_del(json_array_get(load, i), "overloaded_experts");
        if (counts > *counts_left)
            json_object_del(json_array_get(load, i), "counts");
    }
    *counts_left -= size_min(counts, *counts_left);
}

/* From a row for each pair and layer to {a: {b: [[layer, divergence, low, high], ...]}}, of the
   groups that are shown. */
static json_t *divergence_curves(const json_t *study)
{
    json_t *curves = json_object();
    const json_t *row;
    size_t index;
    json_array_foreach (json_object_get(study, "traces"), index, row)
        json_object_set_new(curves, field_text(row, "name"), json_object());
    json_array_foreach (json_object_get(study, "divergence_layers"), index, row) {
        json_t *own = json_object_get(curves, field_text(row, "a"));
        const char *other = field_text(row, "b");
        if (!own || !json_object_get(curves, other))
            continue;
        json_object_update_missing_new(own, json_pack("{s:[]}", other));
        json_array_append_new(json_object_get(own, other),
                              json_pack("[O, O, O, O]", json_object_get(row, "layer"),
                                        json_object_get(row, "divergence"),
                                        json_object_get(row, "low"), json_object_get(row, "high")));
    }
    return curves;
}

static void trim_study(json_t *study, size_t groups)
{
    keep_first(study, "traces", SECTIONS_SHOWN);
    const json_t *sections = json_object_get(study, "traces");
    for (size_t i = 0, counts_left = COUNTS_SHOWN; i < json_array_size(sections); i++)
        trim_section(json_array_get(sections, i), &counts_left);
    json_object_set_new(study, "curves", divergence_curves(study));
    if (groups > PAIRED_GROUP_LIMIT)
        json_object_del(study, "overlap");
    for (const struct statistics_table *table = TABLES; table < TABLES + TABLE_COUNT; table++)
        if (table->lengthy)
            json_object_del(study, table->name);
        else
            keep_first(study, table->name, ROWS_SHOWN);
}

int report_add_study(const json_t *folders, const struct analysis_options *options, json_t *data)
{
    AUTO_STUDY struct study study = {0};
    json_auto_t *tables = NULL;
    TRY(study_open(folders, options, STUDY_MEASURED, &study));
    TRY(study_tables(&study, options, &tables));
    trim_study(tables, study.count);
    json_object_set(data, "study", tables);
    json_object_set_new(data, "tables", describe_tables());
    return passages_add(&study, options->top, tables);
}

/* Each point is the share kept, the loss, and the interval of its change if there is one. */
static json_t *loss_curve(const json_t *line)
{
    const json_t *sets = json_object_get(line, "without_experts"), *set;
    if (!field_text(line, "file") || !json_array_size(sets))
        return NULL;
    json_t *points = json_array();
    const json_t *whole = json_object_get(line, "adapter");
    whole = json_is_object(whole) ? whole : json_object_get(line, "base");
    size_t index;
    json_array_foreach (sets, index, set)
        json_array_append_new(
            points,
            json_pack("[f, f, O?]", field_real(set, "experts_kept"), field_real(set, "loss"),
                      json_object_get(json_object_get(set, "difference"), "loss_interval")));
    return json_pack("{s:s, s:f, s:o}", "name", basename(field_text(line, "file")), "loss",
                     field_real(whole, "loss"), "points", points);
}

int report_add_losses(const char *path, json_t *data)
{
    AUTO_FREE char *text = NULL;
    size_t bytes = 0, number = 0;
    TRY(file_load(path, LOSSES_LIMIT_BYTES, &text, &bytes));
    json_auto_t *curves = json_array();
    for (char *rest = text + (strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0); rest;) {
        const char *line = strsep(&rest, "\n");
        number++;
        if (!line[strspn(line, " \t\r")] && (rest || json_array_size(curves)))
            continue;
        json_auto_t *parsed = json_loads(line, 0, NULL);
        if (json_array_append_new(curves, loss_curve(parsed)) != 0)
            return REFUSE("%s, line %zu: this is not a line of 'lazylora eval --without-experts "
                          "--json'; give --losses what that printed",
                          path, number);
    }
    if (json_object_set(json_object_get(data, "study"), "losses", curves) != 0)
        return REFUSE("--losses is drawn among the routing; name the traces too");
    return STATUS_OK;
}
