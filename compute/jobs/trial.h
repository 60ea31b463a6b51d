/* Compute's part in measuring a step (proto/run/recipe.h): the probe goes through the model under
   each trial of the last update, and optim rules on the losses. Rank 0 alone runs the probe. */
#pragma once

#include "compute/sweep/engine.h"

/* Beside enum status: the update has been changed, so the step's sweeps must begin again. */
enum { STATUS_REVISED = STATUS_SCRATCH_LOST + 1 };

struct trials {
    size_t revision;              /* of the update on trial */
    size_t counts[ADAPTER_LIMIT]; /* for each adapter, its trials in the sweep at hand */
    bool searching;               /* that sweep holds nothing else */
    bool any;
    struct {
        size_t first, rows; /* in the batch; its trials follow one another */
    } probes[ADAPTER_LIMIT];
};

/* Asks optim what the last update still has to pass. */
int trials_open(struct trials *trials, struct engine *engine);
/* Tokens to leave free for each adapter in a sweep that checks the update. */
size_t trials_room(const struct trials *trials, const struct engine *engine);
int trials_add_probes(struct trials *trials, struct engine *engine);
/* Once the head has run. All ranks must call it. */
int trials_judge(const struct trials *trials, struct engine *engine);
/* After a restart, an update has passed if any rank knows that it has. */
int trials_recall(const struct trials *trials, struct engine *engine);
