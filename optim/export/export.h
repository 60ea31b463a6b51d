/* `lazylora export`, once its flags are parsed and the model's shape is known. */
#pragma once

#include "proto/shape.h"

int export_adapter(const json_t *settings, const struct shape *shape);
