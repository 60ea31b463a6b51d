/* Runs layers again and again from what scratch holds, through the engine's own forward and
   backward. Scratch is never purged meanwhile. Every token keeps the experts of its first pass,
   because that is the function whose gradient the backward takes. */
#pragma once

#include "compute/sweep/engine.h"

struct replay {
    struct engine *engine;
    uint32_t *experts; /* by layer, token and pick */
    size_t flips;      /* tokens whose router has wanted others */
    bool is_first_pass;

    /* The adapter in the layer at hand: its dense part and one group of experts. The values are
       used in place of optim's, so they may be changed. */
    size_t layer, parts[SLICE_KINDS];
    float *values[SLICE_KINDS], *gradients[SLICE_KINDS];
};

/* The batch is in place, and wants gradients. */
void replay_open(struct replay *self, struct engine *engine);
void replay_close(struct replay *self);

/* The first forward of the next layer, which becomes the layer at hand. */
int replay_advance(struct replay *self, size_t layer);
/* The positions of a sweep from `first` up to `end`. */
int replay_positions(struct replay *self, size_t first, size_t end);
/* The backward of the layer at hand, as if no other layer read its input or the bank. */
int replay_backward_alone(struct replay *self, struct rows output_gradient);
/* After that, an entry's gradient. */
int replay_bank_gradient(const struct replay *self, size_t entry, struct rows gradient);
