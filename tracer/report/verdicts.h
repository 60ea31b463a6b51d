/* What a run's protocol asks, and what `lazylora eval` has found. */
#pragma once

#include "proto/run/job.h"

/* NULL for a run with no protocol. Otherwise its "sha256", its "criteria", when it last "trained",
   and in the order of time its "judgements", each with a "time", an "adapter_path" and its
   "verdicts". The caller releases it. */
json_t *verdicts_of_run(const struct job *job);
