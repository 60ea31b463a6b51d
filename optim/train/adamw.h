/* The update rule and its schedule. */
#pragma once

#include <stddef.h>

struct hyperparameters {
    double peak_lr, weight_decay;
    double clip; /* 0 never clips */
    size_t warmup, steps;
};

/* A linear warm-up, then a cosine. Steps count from 1. */
double learning_rate(const struct hyperparameters *hyper, size_t step);

/* What one step's update shares among all values. */
struct adamw {
    float gradient_scale, decay, step_size, root_correction;
};

struct adamw adamw_for_step(const struct hyperparameters *hyper, size_t step, double gradient_norm);
void adamw_update(struct adamw step, float *restrict values, float *restrict means,
                  float *restrict squares, const float *restrict gradients, size_t count);
