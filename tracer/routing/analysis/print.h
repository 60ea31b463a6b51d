/* A study's tables (tracer/routing/analysis/study.h) on standard output. */
#pragma once

#include "tracer/routing/analysis/table.h"

enum table_style { STYLE_MARKDOWN, STYLE_CSV, STYLE_JSON /* a line for each row */ };

void print_header(const struct statistics_table *table, enum table_style style);
void print_rows(const json_t *section, const struct statistics_table *table,
                enum table_style style);
/* In quotes, and safe for a spreadsheet. The caller frees. */
char *csv_cell(const char *text);

/* With `only`, just that table. */
void print_markdown(const json_t *study, const struct statistics_table *only);
/* One table, with the rows of every group. */
void print_table(const json_t *study, const struct statistics_table *table, enum table_style style);
/* One trace's section stands alone, with the keys of the original's analysis.json. */
void print_json(const json_t *study);
