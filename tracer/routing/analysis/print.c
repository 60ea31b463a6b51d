#include "tracer/routing/analysis/print.h"

#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/output.h"

#include <csv.h>
#include <glib.h>
#include <stdio.h>
#include <unistd.h>

/* Python's way: 0.19, 12.9, 14.0. */
static void print_shortest(double value)
{
    printf(value == floor(value) ? "%.1f" : "%.15g", value);
}

static void print_markdown_text(const char *given)
{
    AUTO_FREE char *printable = text_printf("%s", given ? given : "");
    output_make_printable(printable);
    for (const char *text = printable; *text; text++) {
        if (strchr("|<\\", *text))
            putchar('\\');
        putchar(*text == '\n' ? ' ' : *text);
    }
}

static void print_markdown_cell(const json_t *cell, int decimals, bool shortest)
{
    if (json_is_string(cell)) {
        g_auto(GStrv) lines = g_strsplit(json_string_value(cell), "\n", 0);
        g_autofree char *text = g_strjoinv(decimals == TOKEN ? "↵" : " ", lines);
        fputs(decimals == TOKEN ? "\"" : "", stdout);
        print_markdown_text(text);
        fputs(decimals == TOKEN ? "\"" : "", stdout);
    } else if (json_is_null(cell)) {
        fputs("nan", stdout);
    } else if (json_is_real(cell) && shortest) {
        print_shortest(json_real_value(cell));
    } else if (cell) {
        printf("%.*f", decimals > 0 ? decimals : 0, json_number_value(cell));
    }
}

/* A spreadsheet would run text that begins like a formula. */
char *csv_cell(const char *text)
{
    text = text ? text : "";
    const char first = text[strspn(text, " \n")];
    AUTO_FREE char *safe = text_printf("%s%s", first && strchr("=+-@\t\r", first) ? "'" : "", text);
    static int is_terminal = -1;
    if (is_terminal < 0)
        is_terminal = isatty(STDOUT_FILENO);
    if (is_terminal)
        output_make_printable(safe);
    const size_t room = 2 * strlen(safe) + 2;
    char *cell = allocate(room + 1, 1);
    csv_write(cell, room, safe, strlen(safe));
    return cell;
}

static void print_csv_cell(const json_t *cell, char ending)
{
    AUTO_FREE char *text = json_is_string(cell) ? csv_cell(json_string_value(cell)) : NULL;
    if (json_is_number(cell))
        printf("%.12g", json_number_value(cell));
    printf("%s%c", text ? text : "", ending);
}

void print_header(const struct statistics_table *table, enum table_style style)
{
    const struct statistics_column *column;
    if (style == STYLE_CSV) {
        fputs(table->compares ? "" : "trace,tag,", stdout);
        for (column = table->columns; column->key; column++)
            printf("%s%c", column->key, column[1].key ? ',' : '\n');
    } else if (style == STYLE_MARKDOWN) {
        for (column = table->columns; column->key; column++)
            printf("| %s ", column->heading);
        puts("|");
        for (column = table->columns; column->key; column++)
            fputs(column->decimals <= TEXT ? "|---" : "|---:", stdout);
        puts("|");
    }
}

static void print_markdown_row(const json_t *row, const struct statistics_table *table)
{
    for (const struct statistics_column *column = table->columns; column->key; column++) {
        fputs("| ", stdout);
        print_markdown_cell(json_object_get(row, column->key), column->decimals, table->rounded);
        putchar(' ');
    }
    puts("|");
}

static void print_csv_row(const json_t *row, const struct statistics_table *table)
{
    if (!table->compares) {
        print_csv_cell(json_object_get(row, "trace"), ',');
        print_csv_cell(json_object_get(row, "tag"), ',');
    }
    for (const struct statistics_column *column = table->columns; column->key; column++)
        print_csv_cell(json_object_get(row, column->key), column[1].key ? ',' : '\n');
}

void print_rows(const json_t *section, const struct statistics_table *table, enum table_style style)
{
    const json_t *rows = json_object_get(section, table->name);
    const char *tag = field_text(section, "tag");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_auto_t *row = table->compares
                               ? json_object()
                               : json_pack("{s:s?, s:s}", "trace", field_text(section, "name"),
                                           "tag", tag ? tag : "");
        json_object_update(row, json_array_get(rows, i));
        if (style == STYLE_JSON) {
            json_dumpf(row, stdout, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12));
            putchar('\n');
        } else {
            (style == STYLE_CSV ? print_csv_row : print_markdown_row)(row, table);
        }
    }
}

static void print_legend(const struct statistics_table *table)
{
    bool has_any = false;
    for (const struct statistics_column *column = table->columns; column->key; column++)
        if (column->meaning)
            has_any = printf("- %s: %s\n", column->heading, column->meaning) > 0;
    fputs(has_any ? "\n" : "", stdout);
}

static void print_markdown_table(const json_t *section, const struct statistics_table *table,
                                 bool explains)
{
    const json_t *rows = json_object_get(section, table->name);
    if (!rows)
        return;
    if (table != &TABLES[TABLE_LAYERS])
        printf("### %s\n\n", table->title);
    if (!json_array_size(rows)) {
        puts("None.\n");
        return;
    }
    print_header(table, STYLE_MARKDOWN);
    print_rows(section, table, STYLE_MARKDOWN);
    putchar('\n');
    if (table == &TABLES[TABLE_LAYERS])
        printf("mean unique/expected ratio over layers: %.3f\n\n",
               field_real(section, "mean_unique_ratio"));
    if (explains)
        print_legend(table);
}

static void print_markdown_tables(const json_t *section, const struct statistics_table *only,
                                  bool explains)
{
    for (const struct statistics_table *table = TABLES; table < TABLES + TABLE_COUNT; table++)
        if (only ? table == only : !table->lengthy)
            print_markdown_table(section, table, explains);
}

static void print_heading(const json_t *section)
{
    fputs("## ", stdout);
    print_markdown_text(field_text(section, "name"));
    printf(": %zu tokens, %zu MoE layers, tag=", field_size(section, "n_tokens"),
           json_object_size(json_object_get(section, "rows")));
    print_markdown_text(field_text(section, "tag"));
    putchar('\n');
    if (field_real(section, "total_seconds") != 0) {
        fputs("total ", stdout);
        print_shortest(field_real(section, "total_seconds"));
        printf("s, read %.1f GB, peak RSS ", field_real(section, "bytes_read") / 1e9);
        print_shortest(field_real(section, "peak_rss_gb"));
        puts(" GB");
    }
    putchar('\n');
}

void print_markdown(const json_t *study, const struct statistics_table *only)
{
    const json_t *traces = json_object_get(study, "traces");
    for (size_t i = 0; i < json_array_size(traces) && !(only && only->compares); i++) {
        print_heading(json_array_get(traces, i));
        print_markdown_tables(json_array_get(traces, i), only, i == 0);
    }
    if (only && !only->compares)
        return;
    if (json_array_size(traces) > 1)
        printf("## Comparison of %zu traces\n\n", json_array_size(traces));
    print_markdown_tables(study, only, true);
}

void print_table(const json_t *study, const struct statistics_table *table, enum table_style style)
{
    print_header(table, style);
    print_rows(study, table, style);
    const json_t *traces = json_object_get(study, "traces");
    for (size_t i = 0; i < json_array_size(traces); i++)
        print_rows(json_array_get(traces, i), table, style);
}

void print_json(const json_t *study)
{
    const json_t *traces = json_object_get(study, "traces");
    json_auto_t *whole =
        json_copy(json_array_size(traces) == 1 ? json_array_get(traces, 0) : (json_t *)study);
    json_object_update_missing(whole, (json_t *)study);
    if (json_array_size(traces) == 1)
        json_object_del(whole, "traces");
    json_dumpf(whole, stdout, JSON_REAL_PRECISION(12));
    putchar('\n');
}
