/* The sequences that ride along in a forward sweep because the loss of others needs their scores:
   those others under the reference model, and their prompts with mismatched answers. */
#pragma once

#include "compute/sweep/engine.h"

/* Once the batch has all its rows. If the adapters are as they began, each row is its own
 * reference. */
void aids_add(struct engine *engine, bool is_at_start);
/* Once the head has run: keeps the reference's scores for later steps. */
int aids_keep(struct engine *engine);
