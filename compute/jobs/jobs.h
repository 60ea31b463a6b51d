/* What compute does for each command: which sequences ride in each sweep, and what is made of
   the results. */
#pragma once

#include "compute/sweep/engine.h"

int train_job(struct engine *engine);
int fill_job(struct engine *engine);
int dump_job(struct engine *engine);
int trace_job(struct engine *engine);
int eval_job(struct engine *engine);
int generate_job(struct engine *engine);
int converse_job(struct engine *engine);
