/* JSON from users' datasets. Jansson would respell 1.50 or 1e2 and refuse a huge integer, but the
   model must learn a number as it was written. Every number other than a plain integer is
   therefore held as a marked string: read these values with the functions here. */
#pragma once

#include "reader/text/span.h"

#include <jansson.h>

enum { MAX_NESTING = 64, MAX_CONTAINERS = 200000, MAX_VALUES = 2500000 };

/* NaN, which Python writes for an empty cell, is null.
   On failure, *line (which may be NULL) is advanced to the line at fault. */
int value_parse(struct text_span text, json_t **value, size_t *line);
/* Turns each escape of half a surrogate pair into that of U+FFFD. Returns how many there were. */
size_t value_mend_surrogates(GString *json);
/* The length of the JSON string that `text` starts with, or all of it if it never closes. */
size_t value_string_length(struct text_span text);

bool value_is_text(const json_t *value);
bool value_is_empty(const json_t *value);         /* absent, null, "", [] or {} */
struct text_span value_text(const json_t *value); /* empty for anything but text */
bool value_number(const json_t *value, double *number);
bool value_real(const json_t *value, double *number); /* that, or a text that spells one */
bool value_is_truth(const json_t *value);           /* true or false, also as a table spells them */
bool value_flag(const json_t *value, bool *is_set); /* whether it is one of those, 0 or 1 */
const char *value_type(const json_t *value);        /* "string", "number", "boolean", ... */

enum value_style {
    VALUE_COMPACT,
    VALUE_SORTED, /* compact, with keys in code point order */
    VALUE_SPACED, /* ", " and ": " */
};

/* Appends JSON as Python's json.dumps(ensure_ascii=False) writes it. */
void value_write(const json_t *value, enum value_style style, GString *out);
