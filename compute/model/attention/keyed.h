/* Attention that looks back at a row for every earlier token. A call's own keys are in memory, and
   those of its past come from a store, a block at a time. A kind says only how x becomes queries
   and keys. */
#pragma once

#include "compute/kernels/attention.h"
#include "compute/kernels/causal.h"
#include "compute/model/attention/limits.h"
#include "compute/model/linear.h"

struct key_store {
    void *context;
    /* Fills `keys` with those of the span's past, from `position` on. */
    int (*read)(void *context, size_t span, size_t position, struct rows keys);
    int (*add_gradient)(void *context, size_t span, size_t position, struct rows gradient);
    /* Adds what the spans that go on from the call's have left for its own keys. */
    int (*collect_gradient)(void *context, struct rows gradient);
};

struct gqa_room {
    struct rows raw_query, raw_key; /* before their norms, if the model has them */
};

/* For each head, the keys whose expansion costs as much as a generated token's folding. */
enum { MLA_FOLDED_KEYS = 2 };

struct mla_room {
    struct rows query_low, query_normed, gate;
    struct rows latent, kv;       /* a row for each key */
    struct causal_queries folded; /* generation: a row for each head of one token */
    uint32_t *folded_positions;
};

struct keyed_room {
    const struct keyed_kind *kind;
    struct rows keys, past; /* as the store has them */
    struct rows angles;     /* without width, if the model turns nothing */
    struct causal_queries queries;
    uint32_t *positions;
    struct sight *sights;
    adapter_id *past_adapters;
    float *kernel;
    union {
        struct gqa_room gqa;
        struct mla_room mla;
    };
};

struct keyed_call {
    const struct block_context *block;
    const struct keyed_room *room;
    struct causal causal;
    struct causal_queries queries;
    struct spans spans;
    const struct key_store *store;
};

/* Some of the keys that consecutive spans have as their past. */
struct past_block {
    size_t span;
    struct sight sight;
    struct rows keys;
    struct block_context block;
};

struct keyed_kind {
    struct causal (*sizes)(const struct shape *shape);
    size_t (*key_floats)(const struct shape *shape);
    size_t (*turned_floats)(const struct shape *shape); /* of a head */

    void (*make_keys)(const struct block_context *block, const struct keyed_room *room,
                      struct rows keys, struct rows x);
    /* Returns the gates. */
    struct head_parts (*make_queries)(const struct block_context *block,
                                      const struct keyed_room *room, struct rows q, struct rows x);
    /* Every head's keys and values. */
    struct causal_keys (*expand)(const struct block_context *block, const struct keyed_room *room,
                                 struct rows keys);

    /* From the gradients that replace what expand() gave, `keys` leaves as its own. May be NULL. */
    void (*expand_backward)(const struct block_context *block, const struct keyed_room *room,
                            struct rows keys);
    /* The first writes dx, and the second adds to it. Both take gradients. */
    void (*keys_backward)(const struct block_context *block, const struct keyed_room *room,
                          struct rows dx, struct rows keys, struct rows x);
    void (*queries_backward)(const struct block_context *block, const struct keyed_room *room,
                             struct rows dx, struct rows q, struct rows x);

    /* In generation, may attend to a whole past in a cheaper way. May be NULL. */
    int (*recall)(const struct keyed_call *call, struct past_block *past, bool *did);
};

/* `kernel_floats` is the least that the kind itself wants for the kernel. */
struct keyed_room keyed_carve(struct workspace *workspace, const struct shape *shape,
                              const struct keyed_kind *kind, struct attention_limits limits,
                              size_t kernel_floats);
/* Leaves the spans' keys in room->keys. */
void keyed_make_keys(const struct block_context *block, const struct keyed_room *room,
                     struct rows x, struct spans spans);
/* Reads the block after `past`, which has no keys once there is none. */
int keyed_next_block(const struct keyed_call *call, struct past_block *past);

/* As in struct attention_block. The forward too leaves the keys in the room. */
union attention_room;
int keyed_forward(const struct block_context *block, const union attention_room *room,
                  struct rows y, struct rows x, struct spans spans, const struct key_store *store,
                  unsigned options);
int keyed_backward(const struct block_context *block, const union attention_room *carved,
                   struct rows dx, struct rows dy, struct rows x, struct spans spans,
                   const struct key_store *store);
