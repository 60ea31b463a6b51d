/* Where eval, trace and generate keep the work that the same command goes on from after a stop: a
   folder beside the job's own, which is named after the command and is the job's scratch. */
#pragma once

#include "proto/run/job.h"

/* NULL for a job that keeps none. The caller frees. */
char *kept_work_place(const struct job *draft);

/* Before the data is read: its chat template takes the day on which that work began for today. */
void kept_work_lend_date(struct job *draft);
/* Before the budget, with the folder locked. Empties it, unless its work was done with the same
   model, adapters and tokens: then the job goes on with that work's layout. */
int kept_work_adopt(struct job *draft);
