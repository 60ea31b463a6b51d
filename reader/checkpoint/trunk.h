/* The trunk: every tensor but the routed experts, in one safetensors file where each unit is one
   run of bytes. docs/formats.md has the layout. */
#pragma once

#include "reader/checkpoint/checkpoint.h"

#define TRUNK_NAME "trunk.safetensors"
#define TRUNK_SUM_SUFFIX ".xxh3"

/* What marks a trunk as this version's and this model's. The caller releases it. */
json_t *trunk_metadata(const struct checkpoint *checkpoint);

/* The head and the embedding are read in slices, so each of their rows has a checksum of its own.
   Any other tensor has one. */
size_t trunk_rows_per_sum(const struct shape *shape, struct tensor_id id);

/* Adds the trunk's folder as the last disk, and moves the dense tensors' places there. */
int trunk_attach(struct checkpoint *checkpoint, const char *folder);

/* Checks `bytes` bytes of a dense tensor, from `first_row`, against the attached trunk's sums. */
int trunk_verify(const struct checkpoint *checkpoint, struct tensor_id id, size_t first_row,
                 const uint8_t *data, size_t bytes);
/* The error for a tensor that fails them. */
int trunk_damaged(const struct checkpoint *checkpoint, struct tensor_id id);
