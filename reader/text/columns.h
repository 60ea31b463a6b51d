/* --columns: which of the user's columns or keys stand for our fields. */
#pragma once

#include "reader/text/members.h"

/* *columns becomes an object from field to the user's name. `flag` may be NULL. */
int columns_parse(const char *flag, json_t **columns);

/* Renames the members of a row. A member whose name is taken over stays as "NAME (replaced)".
   Returns whether the row had any of the names. */
bool columns_apply(const json_t *columns, json_t *members);
