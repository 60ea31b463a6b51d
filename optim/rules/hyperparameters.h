/* The learning rate's schedule, and gradient clipping. */
#pragma once

#include "optim/rules/update_rule.h"
#include "proto/util/intern.h"

struct hyperparameters {
    double peak_lr, weight_decay;
    bool has_lr; /* it was given, and is not to be measured */
    double clip; /* the largest gradient norm; 0 never clips */
    size_t warmup, steps;
    struct size_list extended_at, earlier_steps; /* as in struct job, for this adapter */
};

/* The length of the run whose schedule a step follows, also when it is redone after an extension.
 */
size_t scheduled_steps(const struct hyperparameters *hyper, size_t step);

/* A linear warm-up, then a cosine. Steps count from 1. */
double learning_rate(const struct hyperparameters *hyper, size_t step);

struct update_step update_step_of(const struct hyperparameters *hyper, size_t step,
                                  double gradient_norm);
