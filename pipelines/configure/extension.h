/* A run that is given more steps, more epochs or more patience than it has had. */
#pragma once

#include "proto/run/job.h"

/* For a draft that goes on with a run: carries over the record of earlier extensions, and sets
   `extends`. Returns the run's settings as they would be once extended. */
struct settings extension_settle(struct job *draft);
/* Once the draft has its layout. */
int extension_check(const struct job *draft);
/* Just before the draft replaces run.json, with the run's scratch in place. */
int extension_reopen(const struct job *draft, const char *scratch);
