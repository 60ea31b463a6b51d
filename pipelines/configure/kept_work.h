/* Where eval, trace and generate keep the work that the same command goes on from after a stop: a
   folder beside the job's own, which is named after the command and is the job's scratch. */
#pragma once

#include "proto/run/job.h"

/* Names the folder once, since an adapter may later change the settings. The chat template then
   takes the day on which the work there began for today. */
void kept_work_find(struct job *draft);
/* Before the budget, with the folder locked. Empties it, unless its work was done with the same
   model, adapters and tokens: then the job goes on with that work's layout. */
int kept_work_adopt(struct job *draft);
