/* The reference model's score of each sequence that a run has seen, kept in scratch. It never
   changes, so later epochs and held-out measurements need not compute it again. */
#pragma once

#include "compute/store/scratch.h"
#include "proto/run/job.h"

#include <glib.h>

enum { REFERENCE_MEMORY_BYTES = 96 }; /* for each */

struct references {
    struct scratch files;
    GHashTable *scores; /* NULL unless it is open */
};

int references_open(struct references *references, const struct job *job);
void references_close(struct references *references);

/* Only what an earlier step has left, so that a step that is resumed takes the same sequences. */
bool references_find(const struct references *references, uint64_t key, size_t step, double *score);
int references_add(struct references *references, uint64_t key, size_t step, double score);
