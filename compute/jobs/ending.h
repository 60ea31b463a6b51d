/* What ends a run before its last step. All ranks must make these calls, and rank 0 decides. */
#pragma once

#include "compute/sweep/engine.h"

/* Between two steps. If `lazylora stop` has asked, waits until the last step is saved, stops the
   job as SIGTERM does, and does not return. */
int ending_heed_stop(struct engine *engine, size_t step);
/* Once optim has heard the held-out loss after `steps_done` updates: whether --patience has run
   out for every adapter. If so, the run is marked. */
int ending_check_patience(struct engine *engine, size_t steps_done, bool *has_run_out);
