/* An MLA layer's attention, from its normed input to the output of o_proj. */
#pragma once

#include "compute/kernels/attention.h"
#include "compute/model/linear.h"

struct mla_room {
    struct rows query_low, query_normed, query;
    struct rows compressed, latent, kv; /* a row for each key */
    struct rows gate, y;
    float *kernel;
};

/* `rows` bounds the keys too. */
struct mla_room mla_block_carve(struct workspace *workspace, const struct shape *shape, size_t rows,
                                size_t longest, size_t threads, bool backward);

/* The first rows of room->compressed: the output of kv_a_proj_with_mqa for each span's past and
   present tokens. It is all that generation has to keep of a token. */
struct mla_keys {
    size_t count;
    const int8_t *adapters;
};

/* With `keys` NULL there is no past, and x gives the keys. `options` may be PRODUCT_ADD. */
void mla_block_forward(const struct block *block, const struct mla_room *room, struct rows y,
                       struct rows x, struct spans spans, const struct mla_keys *keys,
                       unsigned options);
void mla_block_backward(const struct block *block, const struct mla_room *room, struct rows dx,
                        struct rows dy, struct rows x, struct spans spans);
