/* The tokens of a tiktoken rank file, and byte-pair encoding with them. A rank is a token's id. */
#pragma once

#include "reader/text/sequence.h"
#include "reader/text/span.h"

enum { NO_TOKEN = -1 };

/* Look-ups wait for memory, so a slot settles them alone for tokens of up to eight bytes. */
struct rank_slot {
    uint64_t key; /* such a token's bytes, or a longer one's hash */
    uint32_t length;
    int32_t id;
};

struct ranks {
    size_t count;
    struct buffer bytes; /* of all the tokens, end to end */
    uint32_t *starts;    /* [count + 1] into bytes */
    struct rank_slot *slots;
    size_t slot_mask;
    int32_t byte_ids[256];
    int32_t (*pair_ids)[256]; /* [first byte][second byte], for the first round of merging */
};

/* The caller frees `ranks` whatever the outcome. */
int ranks_load(const char *path, struct ranks *ranks);
void ranks_free(struct ranks *ranks);
int32_t ranks_find(const struct ranks *ranks, struct span bytes); /* or NO_TOKEN */
struct span ranks_bytes(const struct ranks *ranks, int32_t id);

/* Appends the tokens of one piece of the pre-tokeniser, in O(n log n). */
void ranks_encode_piece(const struct ranks *ranks, struct span piece, struct sequence *out);
