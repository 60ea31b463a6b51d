/* A job's adapters from step to step. All of their state is in files: between two calls the process
   may be killed and a new trainer opened. */
#pragma once

#include "optim/train/trainee.h"

/* Hears of trouble that the run recovers from. */
struct listener {
    int (*warn)(void *context, const char *text);
    void *context;
};

struct trainer {
    const struct job *job;
    struct listener listener;
    struct trainee *trainees; /* [job->adapter_count] */
    size_t steps_done;
    bool measured; /* the next step's gradients are complete, and their norms known */
};

/* Goes on from the newest sound checkpoint. It must be closed even after a failure. */
int trainer_open(struct trainer *trainer, const struct job *job, struct listener listener);
void trainer_close(struct trainer *trainer);

/* These three concern step steps_done + 1. */
int trainer_store_gradient(struct trainer *trainer, size_t adapter, size_t layer, size_t part,
                           const float *values);
/* Adds the other ranks' gradients, and sets `measured`, unless one of its own is lost.
   layer_norms is [adapters, layers]. */
int trainer_measure(struct trainer *trainer, bool without_rows, double *layer_norms);
int trainer_apply(struct trainer *trainer);
