/* The sweeps of a job that does not train. After a stop the job starts from its beginning, and
   makes the same batches: each sweep that had finished gives its stored outcome in place of
   running, and the one that was under way goes on from its last layer. */
#pragma once

#include "compute/sweep/engine.h"

struct series {
    struct engine *engine;
    size_t sweeps;       /* so far */
    uint64_t bytes_read; /* by those, before any stop too */
    struct sweep_cost {
        double seconds;
        uint64_t bytes_read;
    } latest;
    size_t next_row; /* among the outcomes */
    bool has_swept;  /* since this start */
    /* If what earlier sweeps left is lost, a sweep gives STATUS_SCRATCH_LOST and not an error. */
    bool may_start_over;
};

/* All that the job needs of a finished sweep: `make` fills the bytes once the head has run. */
struct sweep_outcome {
    void *data;
    size_t bytes;
    int (*make)(void *context);
    void *context;
    bool is_never_stored; /* after a stop, its head runs again */
};

/* Takes the engine's batch through the model, unless that has been done. */
int series_sweep(struct series *series, struct sweep_outcome outcome);
/* The same, where the outcome is what the head leaves in the batch. */
int series_score(struct series *series);
