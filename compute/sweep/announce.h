/* What a sweep tells the tracer. */
#pragma once

#include "compute/sweep/engine.h"

int announce_start(struct engine *engine, size_t steps_done, size_t steps);
int announce_sweep(struct engine *engine);
int announce_routing(struct engine *engine, size_t layer);
/* Returns once the tracer has recorded all that came before. */
int announce_flush(struct engine *engine);
