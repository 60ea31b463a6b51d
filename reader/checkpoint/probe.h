/* How fast the disks are, from a moment's reading. */
#pragma once

#include "reader/checkpoint/layout.h"

/* Bytes a second for a sweep through the experts, and through the dense units: within each
   folder's cap, with copies adding up and the folders of different shards taking turns. */
struct read_rates {
    double experts, dense;
};

struct disk_probe {
    bool lacks_weights; /* so a disk is timed on a file that is written for that, and removed */
    double described;   /* the rate of each --model folder, in place of timing it; or 0 */
    const char *trunk;  /* where one would be, for a checkpoint that lacks weights; or NULL */
};

int probe_read_rates(const struct checkpoint *checkpoint, const struct unit_map *map,
                     struct disk_probe probe, struct read_rates *rates);
