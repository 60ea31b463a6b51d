/* A trace, or its prompts or answers, as the statistics see it. A `token` is counted among those
   that are read, and a `place` among all that the file has. */
#pragma once

#include "tracer/routing/format/tokens.h"

enum token_part { PART_ALL, PART_PROMPT, PART_ANSWER };
enum { LEAST_BLOCKS = 8, BLOCK_LIMIT = 64 };

struct token_group {
    struct trace trace;
    struct traced_tokens tokens;
    enum token_part part;
    size_t rows;      /* that have a token in it */
    size_t *run_ends; /* of the stretches of tokens that are neighbours in a row */
    /* What is resampled: each row, or runs of rows if there are many, or passages if few. */
    size_t blocks, block_ends[BLOCK_LIMIT];
    uint32_t *by_id; /* its tokens by rising id, and then in order; NULL without ids */
};

/* `prefix` may be 0 for all tokens. Close the group even after a failure. */
int group_open(const char *folder, size_t prefix, enum token_part part, struct token_group *group);
void group_close(struct token_group *group);

/* Whether some row has a prompt, beyond the first token that every text leaves unlabelled, and
   some row an answer. */
int group_has_both_parts(const char *folder, bool *has_both);

static inline uint32_t group_id(const struct token_group *group, size_t token)
{
    return group->tokens.ids[trace_place(&group->trace, token)];
}

/* Where in `by_id` the id that begins at `first` ends. */
size_t group_id_end(const struct token_group *group, size_t first);
