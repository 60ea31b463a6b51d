/* Times one real-size layer, or the head, through the real pipeline. The checkpoint has one layer,
   which stands in for every layer of a model of the real depth. */
#pragma once

#include "compute/sweep/engine.h"

/* "layer", "mla" or "head"; NULL for a job that is no benchmark. */
static inline const char *bench_part(const struct job *job)
{
    return field_text(job->root, "bench");
}

struct shape bench_deep_shape(const struct shape *one_layer);
int bench_job(struct engine *engine);
