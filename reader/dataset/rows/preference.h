/* Rows that judge answers: a pair of them, or one with a label. Each answer becomes a usual row. */
#pragma once

#include "reader/dataset/rows/row.h"

enum preference_form { FORM_UNKNOWN, FORM_PLAIN, FORM_PAIR, FORM_GOOD, FORM_BAD };

/* `object` may be anything, or NULL. */
enum preference_form preference_form(const json_t *object, const struct row_rules *rules);
/* Reads any row as the rules' loss wants it. `row` starts zeroed, and the caller frees it whatever
 * the outcome. */
int preference_read_row(const json_t *object, const struct row_rules *rules, struct row *row);
