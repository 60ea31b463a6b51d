/* A job's adapters from step to step. All of their state is in files: between two calls the process
   may be killed and a new trainer opened. */
#pragma once

#include "optim/train/adamw.h"
#include "optim/train/checkpoint.h"
#include "optim/train/gradients.h"
#include "proto/job.h"

struct trainee {
    const json_t *record; /* in run.json */
    const char *name;     /* NULL unless it is a variant */
    struct adapter adapter;
    struct hyperparameters hyper;
    char *home;                 /* where its adapter/ and best/ go */
    struct adapter_file source; /* what a job that does not train applies */
    struct checkpoint current;
    struct gradients gradients;
    struct gradients own; /* among several ranks, this one's part of those */
    double gradient_norm;
};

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

/* The current values of one part. */
int trainer_fetch(struct trainer *trainer, size_t adapter, size_t layer, size_t part,
                  float *values);

/* These three concern step steps_done + 1. */
int trainer_store_gradient(struct trainer *trainer, size_t adapter, size_t layer, size_t part,
                           const float *values);
/* Adds the other ranks' gradients, and sets `measured`, unless one of its own is lost. layer_norms
 * is [adapters, layers]. */
int trainer_measure(struct trainer *trainer, bool without_rows, double *layer_norms);
int trainer_apply(struct trainer *trainer);
