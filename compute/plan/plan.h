/* Divides a job's memory and chooses its batch, once, before any long work starts. */
#pragma once

#include "compute/model/batch.h"
#include "compute/plan/demand.h"

enum { LARGEST_AUTO_BATCH = 1 << 18 };

struct cache_bill {
    enum { CACHE_UNWANTED, CACHE_USED, CACHE_TOO_LARGE, CACHE_TRACED, CACHE_MISMATCHED } use;
    double bytes, missing_bytes, free_bytes;
    size_t missing_tokens, fill_tokens, fill_sweeps;
    double fill_seconds;
    struct time_bill time_without;
};

enum { REMEDY_LIMIT = 5 };

struct remedy {
    const char *name, *change;
    double seconds;   /* of the whole run */
    const char *lack; /* what it would not fit into, or NULL */
};

struct plan {
    struct workload work;
    enum isa isa;
    struct speeds speeds;
    double waiting_share;                /* of the probe's time, for a processor */
    const struct batch *sample;          /* only while it is being made */
    const char *precision, *activations; /* never auto */
    bool trains;
    size_t memory;                       /* the ceiling */
    size_t copies;                       /* of each sequence: one for each adapter compared */
    size_t data_tokens, held_out_tokens; /* in all; of a run, its largest dataset's */
    size_t longest, longest_held_out;
    double scratch_free, run_free;
    bool checkpoints_take_scratch; /* they lie on its disk */

    double share;           /* this rank's, of every batch */
    struct job_ranks ranks; /* blank on one machine */
    struct job_layout layout;
    struct memory_bill memory_bill;
    size_t pool_bytes;
    size_t steps, warmup;
    const char *batch_reason;  /* why the batch is no larger, if it was chosen here */
    const char *recipe_reason; /* why it takes that rule, if it was chosen here */
    struct scratch_bill scratch;
    struct time_bill time;
    struct time_bill search_time, check_time; /* of the two sweeps that only measure a step */
    double redoing_seconds, rounds_seconds;   /* what a step pays for scratch and memory to do */
    struct cache_bill cache;
    struct remedy remedies[REMEDY_LIMIT]; /* only of `plan` */
    size_t remedy_count;
};

/* Refuses a job that cannot fit, saying what would do. Gives the job its layout, and saves it. */
int plan_job(struct job *job, struct plan *plan);
/* Plans a changed copy of a job at the speeds of its `first` plan, and saves nothing. */
int plan_again(struct job *job, const struct plan *first, struct plan *plan);
/* The mean over the job, whose first step also fills the pool. */
double plan_step_seconds(const struct plan *plan);
double plan_total_seconds(const struct plan *plan);
/* The layout, with all that follows from it but the cache. */
struct job_layout plan_layout(const struct plan *plan);
