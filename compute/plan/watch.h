/* Nobody should train for a week blind: which runs get held-out rows, and how often those are
   measured, where the flags leave that open. */
#pragma once

#include "compute/plan/plan.h"

/* As plan_job(). But if the run turns out to want rows set aside, it is saved as it came, with
   their number and no layout, and is to be planned again once lazylora-set-aside has run. */
int watch_plan_job(struct job *job, struct plan *plan, bool *awaits_rows);
