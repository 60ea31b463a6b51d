/* The statistics of one trace, from one pass over its layers. */
#pragma once

#include "tracer/analysis/uniform.h"

struct analysis_options {
    size_t prefix;         /* 0: every token */
    double massive_ratio;  /* to the median norm */
    double overload_ratio; /* to an even share of the requests */
    bool paired;           /* traces of equal length are of one text, whatever their ids */
};

struct profile {
    struct trace trace;
    json_t *section;
    /* For comparisons with other traces. */
    uint32_t *counts[LAYER_LIMIT]; /* [experts]; NULL for a layer without a record */
    double halves_jaccard[LAYER_LIMIT];
};

/* Free the profile even after a failure. */
int profile_trace(const char *folder, const struct analysis_options *options,
                  struct profile *profile);
void profile_free(struct profile *profile);

size_t profile_tokens(const struct profile *profile, size_t layer);
struct router profile_router(const struct profile *profile);
double profile_expert_gigabytes(const struct profile *profile);
bool profile_has_weights(const struct profile *profile);
