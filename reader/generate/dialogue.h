/* A conversation between a person and the compute stage (compute/jobs/converse.c). Each turn is
   rendered whole, so the model sees just what its chat format makes of the history. */
#pragma once

#include "proto/run/job.h"

#include <stdio.h>

struct dialogue_streams {
    int messages; /* the person's */
    FILE *turns;  /* to compute */
    FILE *sweeps; /* from it */
};

/* Until either side ends. */
int dialogue_hold(const struct job *job, struct dialogue_streams streams);
