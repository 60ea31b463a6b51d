/* How many tokens a step takes, and whether a run makes a few large updates. */
#pragma once

#include "compute/plan/plan.h"

/* The batch that was asked for, or that the run has, or else the best that fits. */
int batch_choose(struct plan *plan, size_t *batch);
/* Held-out rows ride along as far as that slows no step; the rest get sweeps of their own. */
void batch_add_riders(struct plan *plan, size_t batch);

void batch_take_measured_steps(struct plan *plan);
/* Takes them where the disk is slow. Every rank must come to the same answer. */
int batch_consider_few_updates(struct plan *plan);
