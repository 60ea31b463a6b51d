/* The time of each kind of sweep that a plan has, under its present layout. */
#pragma once

#include "compute/plan/plan.h"

struct time_bill sweeps_step_time(const struct plan *plan);
/* Sets all of the plan's times but the cache's. */
void sweeps_time_all(struct plan *plan);
