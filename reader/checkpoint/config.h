/* config.json, in Kimi K3's nested form or Kimi-Linear's flat one. */
#pragma once

#include "proto/shape.h"
#include "reader/checkpoint/problems.h"

/* Adds a problem for each key that is absent, ill-typed, inconsistent, or that asks for maths
   we lack. `path` is for the messages. The shape is valid only if this returns true. */
bool config_to_shape(const json_t *config, const char *path, struct shape *shape,
                     struct problems *problems);

/* A new array, perhaps empty. */
json_t *config_eos_token_ids(const json_t *config, const struct shape *shape);
