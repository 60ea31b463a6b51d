/* Every statistic is a row of a table, kept as JSON: section[table.name] is an array of objects. */
#pragma once

#include <jansson.h>
#include <math.h>
#include <stdbool.h>

/* In place of a column's decimals. A token is a text whose blanks matter. */
enum { WHOLE = -1, TEXT = -2, TOKEN = -3 };
#define ABSENT INFINITY /* a cell to leave out, where NaN is a value that is undefined */

struct statistics_column {
    const char *key, *heading;
    int decimals;
    const char *meaning; /* for a heading that does not explain itself */
};

struct statistics_table {
    const char *name, *title;
    bool compares; /* its section is the whole study, not one group */
    bool rounded;  /* stored rounded and printed in shortest form, as the original does */
    bool lengthy;  /* printed only on request */
    struct statistics_column columns[12];
};

enum table_id {
    TABLE_LAYERS,
    TABLE_PREFIX,
    TABLE_SUMMARY,
    TABLE_LOCALITY,
    TABLE_CACHE,
    TABLE_LOAD,
    TABLE_MASSIVE,
    TABLE_TOKEN_ALONE,
    TABLE_TOGETHER,
    TABLE_GROUPS,
    TABLE_DIVERGENCE,
    TABLE_DIVERGENCE_LAYERS,
    TABLE_PARTICULAR,
    TABLE_COMPARISON,
    TABLE_OVERLAP,
    TABLE_OVERLAP_LAYERS,
    TABLE_OVERLAP_MATRIX,
    TABLE_HOT_SETS,
    TABLE_HOT_SETS_EACH,
    TABLE_SHIFT,
    TABLE_EXPERT_TOKENS, /* this and the next are in no study: listing.h prints them */
    TABLE_TOKENS,
    TABLE_COUNT,
};

extern const struct statistics_table TABLES[TABLE_COUNT];

#define TEXTS(...) ((const char *const[]){__VA_ARGS__})
#define NUMBERS(...) ((const double[]){__VA_ARGS__})

/* Adds and returns a row. Text columns take `texts` in order, and the others `numbers`. */
json_t *table_add(json_t *section, enum table_id id, const char *const *texts,
                  const double *numbers);
const struct statistics_table *table_named(const char *name);

/* As Python's round(). */
double round_to(double value, int decimals);
