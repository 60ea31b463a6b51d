/* --targets and --layers. */
#pragma once

#include "optim/adapter/blocks.h"
#include "proto/util/cursor.h"

/* "A-B" or "A". NULL is every layer. */
int layers_parse(const char *text, const struct shape *shape, struct range *range);

/* Sets a bit in targets[layer] for each module that the comma-separated list names, and counts in
   `matches` the modules of each name. A layer's routed experts count as one module. `engine` is
   that of --for, or NULL. */
int targets_select(const char *list, const char *engine, const struct shape *shape,
                   struct range range, uint64_t *targets, json_t *matches);
