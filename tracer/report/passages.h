/* The texts that the page colours by their experts. */
#pragma once

#include "tracer/routing/analysis/study.h"

/* Adds "passages" to the tables: for each of the first groups that have a text, its `name`, its
   opening `tokens`, the `ends` of their runs, and `layers`. Each of those has its `layer`, the
   tokens' `experts` and `weights` (in thousandths) and, as far as there is room, the `favourites`
   of every expert as [text, count, occurrences, context]. */
int passages_add(const struct study *study, size_t top, json_t *tables);
