/* What is reported of rows of preferences. */
#pragma once

#include "compute/model/loss/tally.h"
#include "proto/wire/bus.h"

#include <jansson.h>

Lazylora__Preferences preferences_of(const struct tally *tally, enum loss_kind kind);
/* The same, with the loss and its name. The caller releases it. */
json_t *preferences_to_json(const struct tally *tally, enum loss_kind kind);
