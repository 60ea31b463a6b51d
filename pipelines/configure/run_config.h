/* A run's config.yaml: the flags that it was given, and what its plan chose by timing the machine,
   so that `train --config` repeats it. */
#pragma once

#include "proto/run/job.h"

/* Leaves alone a file of that name that a user wrote or edited. */
int run_config_write(const struct job *run);
/* To name what the plan of a stored run chose is no change to it. */
void run_config_accept_choices(const struct job *previous, struct settings *settings);
