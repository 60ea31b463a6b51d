/* The tokens of a batch that a sweep really computes. Sequences of one adapter that begin alike
   share those tokens, so they form trees. Attention takes each branch in pieces of a bounded
   length, and a piece comes after the one that it goes on from. */
#pragma once

#include "compute/model/batch.h"

#define NO_PIECE SIZE_MAX
#define UNPLACED UINT32_MAX

struct piece {
    size_t first, count; /* its tokens */
    size_t past;         /* the tokens before it in its sequences */
    size_t sequence;     /* the first of those */
    size_t parent;       /* or NO_PIECE */
    size_t carry;        /* its number among the pieces that others go on from, or NO_PIECE */
    bool starts_tier;    /* within a tier, no piece goes on from another */
};

struct cutting {
    size_t longest;      /* piece */
    size_t least_saving; /* the tokens that a shared beginning must save; 0: nothing is shared */
    bool trims;          /* what no label depends on is left out */
};

struct pieces {
    struct piece *items;
    size_t count, trained_count;
    size_t tokens, trained_tokens; /* the leading ones want gradients */
    /* For each of those tokens. */
    uint32_t *ids;
    int32_t *targets;
    adapter_id *adapters;
    uint8_t *prunings;
    uint32_t *label_counts; /* the sequences in which it has its target */
    bool *reaches_head;     /* false in a long stretch without labels, if the cutting trims */
    /* For each token of the batch: which of those it is. Only a sequence's end may be UNPLACED. */
    uint32_t *places;
    uint64_t digest; /* of the places; 0 if each token is its own */
};

void pieces_cut(struct pieces *pieces, const struct batch *batch, struct cutting cutting);
void pieces_free(struct pieces *pieces);

/* How many of the batch's tokens from `first` have consecutive places, up to `most`. */
size_t pieces_run(const struct pieces *pieces, size_t first, size_t most);
