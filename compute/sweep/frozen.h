/* Between the cache and scratch: the batch as it leaves the frozen layers. Trouble with the cache
   is only ever a warning, since those layers can always be run again. */
#pragma once

#include "compute/sweep/engine.h"

/* Whether the cache has every sequence of the batch. A run, which expects it to, says if not. */
int frozen_find(struct engine *engine, bool *found);
/* Copies the batch to scratch. Damaged sequences are dropped from the cache, and clear `sound`. */
int frozen_restore(struct engine *engine, bool *sound);
/* Adds the sequences that the cache lacks, once the last frozen layer has run. */
int frozen_keep(struct engine *engine);
