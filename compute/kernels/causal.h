/* Causal attention, with the keys coming a block at a time. The running softmax is kept relative to
   a power of two and its sums go key by key, so the output has the same bits however a sequence is
   cut into blocks of keys and of queries. */
#pragma once

#include "compute/kernels/kernels.h"

#include <stdint.h>

enum { CAUSAL_VALUE_LIMIT = 1024 }; /* the width of a gated head */

struct causal {
    size_t heads, kv_heads;   /* consecutive heads share a key and a value */
    size_t key_dim, rope_dim; /* a key ends in a part that all heads share */
    size_t value_dim;
    float scale;        /* of the scores */
    size_t window;      /* a query sees so many keys, its own among them; 0: all */
    const float *sinks; /* for each head, a score with no value; may be NULL */
};

/* The first position that a query at `position` sees. */
static inline size_t causal_first_seen(const struct causal *causal, size_t position)
{
    return causal->window && position >= causal->window ? position + 1 - causal->window : 0;
}

/* A part of each head, where the heads lie `step` floats apart in a row. */
struct head_parts {
    struct rows rows;
    size_t step;
};

struct causal_keys {
    struct head_parts k, v;
    struct rows rope;
};

/* A row for each query, but for the softmax's figures, which have a row for each head. */
struct causal_queries {
    const uint32_t *positions;
    struct rows q;          /* [heads, key_dim + rope_dim] */
    struct head_parts gate; /* before its sigmoid, with NULL data if there is none */
    struct rows out;        /* [heads, value_dim]: the running sum, and at the end the output */
    struct rows peak, sum, mean;
    struct rows out_gradient, q_gradient; /* the second may lie where `out` does */
};

/* Queries, and keys at consecutive positions. Each sees those that are neither after it nor beyond
   its window. The sights of one call share no query and no key. */
struct sight {
    size_t first_query, queries, first_key, keys, key_position;
    bool is_first; /* for these queries, in this direction */
};

struct sights {
    const struct sight *items;
    size_t count;
};

/* What either direction needs for all of `threads` when a call has at most so many keys. */
size_t causal_workspace_floats(const struct causal *causal, size_t keys, size_t threads);

/* A query's keys must come in their order. */
void causal_attend(const struct causal *causal, const struct causal_queries *queries,
                   struct causal_keys keys, struct sights sights, float *workspace);
/* After the last: out = attention sigmoid(gate). */
void causal_conclude(const struct causal *causal, const struct causal_queries *queries);
/* The same, and takes out_gradient, which comes in as the output's, back through the gate. The gate
   leaves as its gradient. */
void causal_conclude_backward(const struct causal *causal, const struct causal_queries *queries);
/* Then all the keys come again, in any order. They leave as their gradients. */
void causal_attend_backward(const struct causal *causal, const struct causal_queries *queries,
                            struct causal_keys keys, struct sights sights, float *workspace);
