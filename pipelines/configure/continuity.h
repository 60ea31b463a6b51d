/* A run goes on only as the run that it was: the same model, data and settings. */
#pragma once

#include "proto/run/job.h"

int continuity_check_settings(struct job *draft);
/* Checks a prepared draft's fingerprints, then makes it the run's own run.json and data.
   The draft of a finished run has no layout, and is only checked. */
int continuity_commit(struct job *draft);
