/* One head of one sequence going through causal attention, a block of queries at a time.
   Scores are kept as [key, query], so a softmax runs down a column and never across a vector.
   A block's scores are kept for all of its keys: the backward pass does not compute them twice. */
#pragma once

#include "compute/kernels/heads.h"
#include "compute/kernels/lanes.h"

struct mla_head {
    const struct lanes *lanes;
    /* The head's part of the layer's rows. k, rope and v include the past. */
    struct rows y, q, k, rope, v, gate;
    struct rows rope_gradient; /* backward only: receives this head's share */

    /* A row for each key. */
    struct rows keys, values, key_gradients, value_gradients, scores;
    /* A row for each query of the block, and the same turned: a column for each. */
    struct rows queries, out, turned_queries, turned_out, turned_query_gradients;
    struct rows score_gradients; /* of one tile */
    float *peak, *sum, *mean;    /* for each query */
};

/* Carves the buffers for a sequence of `tokens`, with its past. */
struct mla_head mla_head_carve(struct carver *carver, const struct mla *mla, size_t tokens);

void mla_head_forward(const struct mla_head *head);
void mla_head_backward(const struct mla_head *head);
