/* How fast the disks are, from a moment's reading. */
#pragma once

#include "reader/checkpoint/layout.h"

/* Bytes a second for a sweep through the experts, and through the dense units: within each
   folder's cap, with copies adding up and the folders of different shards taking turns. */
struct read_rates {
    double experts, dense;
};

int probe_read_rates(const struct checkpoint *checkpoint, const struct unit_map *map,
                     struct read_rates *rates);
