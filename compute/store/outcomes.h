/* What finished sweeps came to, kept in scratch beyond the sweep's own files. An outcome is plain
   bytes, and reads back only in the place and under the key that it was written with. */
#pragma once

#include "compute/store/scratch.h"

struct outcome_place {
    size_t file, first_row;
    uint64_t key;
};

/* The rows that so many bytes take. */
size_t outcome_rows(size_t bytes);
int outcome_write(struct scratch *outcomes, struct outcome_place place, const void *data,
                  size_t bytes);
/* False, with `data` as it was, if it is absent or damaged. */
bool outcome_read(struct scratch *outcomes, struct outcome_place place, void *data, size_t bytes);
