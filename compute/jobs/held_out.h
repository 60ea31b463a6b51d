/* A run's held-out loss, in all and for each of several --eval-data files. The resume point has the
   first. The files' sums so far are kept among the outcomes, after each sweep that adds to them. */
#pragma once

#include "compute/sweep/engine.h"
#include "proto/cluster/shares.h"

struct held_out {
    size_t dataset;
    size_t first_row, rows; /* this rank's stretch */
    bool exists;
};

int held_out_find(const struct job *job, const struct shares *shares, struct held_out *held_out);
/* Once the head has run, on a sweep that ends before the stretch's row `next_row`. */
int held_out_note_sweep(const struct held_out *held_out, struct engine *engine, size_t next_row);
/* Tells the tracer and optim, from a resume point that has all ranks' sums. All ranks must call it.
   `revision` is that which the sweeps had. */
int held_out_report(const struct held_out *held_out, struct engine *engine, size_t revision);
