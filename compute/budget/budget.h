/* Divides a job's memory and chooses its batch, once, before any long work starts. */
#pragma once

#include "compute/budget/demand.h"

struct budget {
    struct workload work;
    struct speeds speeds;
    struct shape deepest; /* that the workspace must serve: a benchmark pretends to more layers */
    bool trains;
    size_t memory;                       /* the ceiling */
    size_t copies;                       /* of each sequence: one for each adapter compared */
    size_t data_tokens, held_out_tokens; /* in all */
    size_t longest, longest_held_out;
    double scratch_free, run_free;

    struct layout layout;
    struct memory_bill memory_bill;
    size_t pool_bytes;
    size_t steps, warmup;
    const char *batch_reason; /* why the batch is no larger, if it was chosen here */
    struct scratch_bill scratch;
    struct time_bill time;
};

/* Refuses a job that cannot fit, saying what would do. Fills in run.json's "layout". */
int budget_job(struct job *job, struct budget *budget);
