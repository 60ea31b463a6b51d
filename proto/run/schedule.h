/* Which rows each training step takes: a pure function of the data, the seed and the step.
   Epochs follow one another, each in its own order. A batch takes rows until the next would pass
   its budget or is in it already. Rows without a label are left out, and pairs stay together. */
#pragma once

#include "proto/formats/tokens.h"
#include "proto/run/job.h"

struct schedule {
    const struct token_file *data;
    size_t batch_tokens;
    uint64_t seed;
    bool shuffle;
    size_t epochs; /* if set after opening, the batch that ends so many takes nothing of the next */
    struct size_list earlier_epochs; /* likewise, where the run was to end before it was extended */

    uint32_t *order; /* this epoch's rows */
    size_t order_count, position, epoch;
    uint32_t *last_step; /* by row */
    size_t step;
    uint32_t *rows; /* the batch of `step` */
    size_t row_count, tokens;
};

/* The data must have a row with a label. */
void schedule_open(struct schedule *schedule, const struct token_file *data, size_t batch_tokens,
                   uint64_t seed, bool shuffle);
/* With the job's order, and its ends of epochs. */
void schedule_open_for(struct schedule *schedule, const struct job *job,
                       const struct token_file *data, size_t batch_tokens, uint64_t seed);
void schedule_close(struct schedule *schedule);
/* Makes rows, row_count and tokens those of `step`, counted from 1. */
void schedule_seek(struct schedule *schedule, size_t step);
/* The steps that it takes to see every row `epochs` times. */
size_t schedule_steps_for(struct schedule *schedule, size_t epochs);
