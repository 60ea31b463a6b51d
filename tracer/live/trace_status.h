/* `status` of the --out of a trace job. Its record is in a temporary folder, which goes with it. */
#pragma once

#include "proto/run/job.h"

/* Whether the folder is no run, but is being traced into or holds traces. */
bool folder_is_traced_into(const char *folder);

/* Opens the job only if it is live. Otherwise the "state" is "ended" or "dead". The caller releases
   the status and closes the job. */
int trace_status_gather(const char *out, struct job *job, json_t **status);
int trace_status_print(const struct job *job, const json_t *status);
