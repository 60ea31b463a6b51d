/* One adapter of a job: where its values come from, and what its next checkpoint holds. */
#pragma once

#include "optim/rules/hyperparameters.h"
#include "optim/store/checkpoint.h"
#include "optim/store/gradients.h"
#include "proto/run/job.h"

struct adapter_state {
    const struct job *job;
    const struct job_adapter *record;
    const char *name; /* NULL unless it is a variant */
    struct adapter adapter;
    const struct update_rule *rule;
    struct hyperparameters hyper;
    char *home;                 /* where its adapter/ and best/ go */
    struct adapter_file source; /* what a job that does not train applies */
    struct adapter_checkpoint current;
    struct adapter_file start; /* only if it is the reference of a loss */
    struct gradients gradients;
    struct gradients own; /* among several ranks, this one's part of those */
    double gradient_norm;
    double excess;        /* as in struct gradient_facts */
    size_t tokens;        /* that the gradient is from; 0 counts as a full batch */
    struct ruling ruling; /* on its last update */
};

const struct update_rule *update_rule_of(const struct job *job);

/* Touches no file. `state` starts as zeros. */
void adapter_state_init(struct adapter_state *state, const struct job *job, size_t index,
                        const struct update_rule *rule);
void adapter_state_close(struct adapter_state *state);

/* For a job that does not train. */
int adapter_state_open_source(struct adapter_state *state);
/* Step 0 of its run, as the reference of its loss. */
int adapter_state_open_start(struct adapter_state *state);
/* Makes its checkpoint of `step` the current one. With `verify` it reads all of it. */
int adapter_state_open_step(struct adapter_state *state, size_t step, bool verify);
/* Step 0 has the first values. The next step has the current ones, updated by the measured
   gradient, and the current step has them as the ruling says. */
int adapter_state_write_step(struct adapter_state *state, const char *step_folder, size_t step);
/* The current values of one part, or a trial of them. */
int adapter_state_fetch(struct adapter_state *state, size_t layer, size_t part, size_t trial,
                        float *values);

/* For a failure to read what compute has already used: only a new start is sound after it. */
int stop_if_damaged(int status);
