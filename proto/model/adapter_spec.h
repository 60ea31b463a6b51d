/* Which modules an adapter covers, and how its values lie in the slices that optim and compute
   exchange. Part 0 of a layer holds every module but the routed experts; part 1 + g holds the
   experts of group g. In a part, modules follow in role order, each A [rank, in] then
   B [out, rank]. */
#pragma once

#include "proto/model/tensors.h"

#include <stdint.h>

enum { RANK_LIMIT = 1024, ADAPTER_LIMIT = 16 };

/* What a token goes through: one of a job's adapters, a view of one, or none. */
typedef int16_t adapter_id;

struct adapter_spec {
    size_t rank, groups;
    double scale;                  /* y = W x + scale B A x */
    uint64_t targets[LAYER_LIMIT]; /* a bit for each role */
};

/* Sets "rank", "groups", "scale" and "targets" (each module's path, to its layers) in `object`. */
void adapter_spec_to_json(const struct adapter_spec *spec, const struct shape *shape,
                          json_t *object);
int adapter_spec_from_json(const json_t *object, const struct shape *shape,
                           struct adapter_spec *spec);

static inline bool adapter_targets(const struct adapter_spec *spec, size_t layer, enum role role)
{
    return spec->targets[layer] >> role & 1;
}

static inline size_t adapter_group(const struct adapter_spec *spec, const struct shape *shape,
                                   size_t expert)
{
    return expert * spec->groups / shape->experts;
}

/* Floats before the module's A, within its part. */
size_t adapter_offset(const struct adapter_spec *spec, const struct shape *shape, size_t layer,
                      enum role role);
/* 0 for a part that adapts nothing, which is never exchanged. */
size_t adapter_part_floats(const struct adapter_spec *spec, const struct shape *shape, size_t layer,
                           size_t part);
size_t adapter_total_floats(const struct adapter_spec *spec, const struct shape *shape);
/* The lowest layer with a target, or the number of layers. */
size_t adapter_first_layer(const struct adapter_spec *spec, const struct shape *shape);
