/* Makes held-out data of some of a run's training rows: those with the lowest checksums, so that
   the choice depends on nothing but the data. Their duplicates leave the training data too. */
#pragma once

#include "proto/run/job.h"

/* Takes job->rows_set_aside examples out of its only dataset, and adds them as another. */
int set_aside_rows(struct job *job);
