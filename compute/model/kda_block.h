/* A KDA layer's attention, from its normed input to the output of o_proj. */
#pragma once

#include "compute/kernels/attention.h"
#include "compute/model/linear.h"

struct kda_room {
    struct kda_inputs inputs;
    struct rows decay_low, gate_low; /* between the two steps of a low-rank projection */
    struct rows y;
    float *kernel;
};

struct kda_room kda_block_carve(struct workspace *workspace, const struct shape *shape, size_t rows,
                                size_t longest, size_t threads, bool backward);
size_t kda_block_state_floats(const struct shape *shape);

/* `options` may be PRODUCT_ADD. */
void kda_block_forward(const struct block *block, const struct kda_room *room, struct rows y,
                       struct rows x, struct spans spans, unsigned options);
void kda_block_backward(const struct block *block, const struct kda_room *room, struct rows dx,
                        struct rows dy, struct rows x, struct spans spans);
