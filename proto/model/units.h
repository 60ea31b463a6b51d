/* A unit is what is read, held and released as one: half a layer's dense weights, one expert, or
   some rows of the head or the embedding. */
#pragma once

#include "proto/model/tensors.h"
#include "proto/util/alloc.h"

#include <stdint.h>

enum unit_kind { UNIT_ATTENTION, UNIT_FEED, UNIT_EXPERT, UNIT_FINAL, UNIT_HEAD, UNIT_EMBEDDING };

struct unit {
    enum unit_kind kind;
    size_t layer; /* 0 outside the layers */
    size_t index; /* which expert, or which slice of rows */
};

struct unit_map {
    size_t layers, experts, vocabulary;
    size_t head_rows, embedding_rows; /* in one unit */
    size_t count;                     /* numbers are below it; dense layers leave gaps */
};

/* With head_rows 0, a slice of the head is about 64 MB. */
struct unit_map unit_map_of(const struct shape *shape, size_t head_rows);
uint32_t unit_number(const struct unit_map *map, struct unit unit);
struct unit unit_numbered(const struct unit_map *map, uint32_t number);

/* Those of this set that have an extent are the unit's tensors. */
uint64_t unit_roles(enum unit_kind kind);
/* As role_extent(), but only the unit's own rows, which begin at *first_row of the tensor. */
struct extent unit_extent(const struct shape *shape, const struct unit_map *map, struct unit unit,
                          enum role role, size_t *first_row);

/* Of one routed expert's matrices and their scales, as models of this shape are published. */
size_t expert_stored_bytes(const struct shape *shape, size_t layer);

/* Fills `order` with 0 to count - 1 sorted as text (0, 1, 10, 100, ...), as shards store experts.
 */
void experts_in_name_order(uint32_t *order, size_t count);
