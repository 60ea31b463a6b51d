/* How a run is doing, from its folder. */
#pragma once

#include "proto/run/job.h"

/* The tracer's status.json, with "state" checked against what is running, and with free space and
   each adapter's results. The caller releases it. */
int status_gather(const struct job *job, json_t **status);
/* Whether the run waits to be resumed. */
bool status_has_halted(const json_t *status);
/* Whether it has neither halted nor finished. */
bool status_is_live(const json_t *status);
int status_print(const struct job *job, const json_t *status);
