/* Random weights, scaled so that a model of any depth stays finite and routes about evenly. */
#pragma once

#include "reader/checkpoint/names.h"

/* Whether --hollow leaves it out. */
bool weights_are_large(struct tensor_id id);

/* Makes the tensor's `bytes` bytes from its byte `first`, both on the boundaries of values. */
void weights_fill(const struct shape *shape, struct tensor_id id, uint64_t seed, size_t first,
                  uint8_t *data, size_t bytes);
