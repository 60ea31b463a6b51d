/* How a gradient changes the values. To add a rule, write a file beside adamw.c that defines one of
   these. Checkpoints and clipping serve every rule. */
#pragma once

#include "optim/adapter/blocks.h"

/* What all the slices of one step share. */
struct update_step {
    size_t number; /* from 1 */
    double lr, weight_decay;
    float gradient_scale; /* from clipping: each gradient is multiplied by it first */
    double a_length;      /* under a measured rule, lr is for B alone: see pace.h */
    double b_scale;       /* and B is first multiplied by this */
};

/* Consecutive values of one matrix. */
struct update_slice {
    enum factor factor;
    struct extent extent; /* of the whole matrix */
    size_t count;
    float *values;
    float *state; /* count x state_per_value floats */
    const float *gradients;
};

struct update_rule {
    /* Floats that it keeps for each value. They start as zeros, and are saved in checkpoints. */
    size_t state_per_value;
    /* Its step sizes come from pace.h, its slices are whole matrices, and its state is a struct
       measured_state for each value. Any other rule lays out a slice's state as it likes. */
    bool is_measured;
    /* A slice is the same one in every step. The result may depend on nothing but the arguments, so
       that a resumed run keeps its bits. */
    void (*step)(const struct update_step *step, const struct update_slice *slice);
};

struct measured_state {
    float momentum, squares;
    float origin; /* the value before the last update, from which any trial of that follows */
};

extern const struct update_rule ADAMW, ORTHOGONAL;
