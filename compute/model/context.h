/* What every block of the model is given: its weights, the adapters, and where to compute. */
#pragma once

#include "compute/backend/backend.h"
#include "compute/model/workspace.h"
#include "proto/model/adapter_spec.h"

/* One unit's tensors, by role. Norms, biases and convolutions are also widened to fp32. */
struct weights {
    struct matrix matrices[ROLE_COUNT];
    float *vectors[ROLE_COUNT]; /* of a linear map: its bias, or NULL */
    float *scales[ROLE_COUNT];  /* what a matrix in FP8 points to */
};

enum { SLICE_DENSE, SLICE_EXPERTS, SLICE_KINDS, NO_ADAPTER = -1 };

/* The slices of an adapter that are at hand: this layer's, and one group's of its experts. */
struct adapter_view {
    const struct adapter_spec *spec;
    float *values[SLICE_KINDS], *gradients[SLICE_KINDS];
};

struct block_context {
    const struct shape *shape;
    size_t layer;
    const struct weights *weights;
    const struct backend *backend;
    unsigned rounding; /* an option of its frozen products */
    const struct adapter_view *adapters;
    const adapter_id *row_adapters; /* for each row of the activations */
    struct rows narrow;             /* room for as many rows, at the largest rank */
    /* NULL, or [sets, layers, experts]: those that each set takes out of routing. */
    const bool *absent_experts;
    const uint8_t *row_prunings; /* each row's set, from 1; or 0 */
};

/* For arguments that the caller has no use for. */
#define NO_ROWS ((struct rows){0})
