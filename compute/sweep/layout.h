/* How a job's work is cut to fit its memory: the part of run.json's "layout" that compute uses.
   It is chosen once, because the size of a chunk decides the order of some sums. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

struct layout {
    size_t batch_tokens;     /* of one adapter */
    size_t trained_tokens;   /* of all together */
    size_t sweep_tokens;     /* those and all that ride along */
    size_t longest;          /* sequence, with its past in generation */
    size_t chunk_tokens;     /* at once, where tokens are independent */
    size_t attention_tokens; /* at once, in whole sequences */
    size_t head_tokens;      /* labelled tokens in one pass over the head */
    size_t head_rows;
    size_t state_sequences; /* generation: sequences whose state is in memory at once */
    size_t rank;            /* the largest */
    size_t threads;
    size_t workspace_bytes;
    bool backward;
};

void layout_to_json(const struct layout *layout, json_t *object);
int layout_from_json(const json_t *object, struct layout *layout);
