/* The sequences that make one trace, and how they get from the spool to its files. */
#pragma once

#include "tracer/routing/recording/spool.h"

struct excerpt_row {
    size_t place, length; /* in the spool */
};

struct excerpt {
    struct excerpt_row *rows; /* by rising place */
    size_t row_count, tokens;
    /* For each token. */
    uint32_t *ids;
    float *trained; /* 1 for a label, and otherwise 0 */
};

#define AUTO_EXCERPT __attribute__((cleanup(excerpt_free)))
struct excerpt excerpt_allocate(size_t rows, size_t tokens);
void excerpt_free(struct excerpt *excerpt);

/* Adds the ids, layers, costs and losses to the manifest, and writes the trace. */
int excerpt_write(const struct excerpt *excerpt, const struct routing_spool *spool,
                  const char *folder, json_t *manifest);
