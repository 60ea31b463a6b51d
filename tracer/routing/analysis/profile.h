/* The statistics of one group, from one pass over its layers. */
#pragma once

#include "tracer/routing/analysis/group.h"
#include "tracer/routing/analysis/mean.h"
#include "tracer/routing/analysis/uniform.h"

struct analysis_options {
    size_t prefix;         /* 0: every token */
    double massive_ratio;  /* to the median norm */
    double overload_ratio; /* to an even share of the requests */
    bool paired;           /* traces of equal length are of one text, whatever their ids */
    size_t top;            /* entries in a list of the best */
    const char *part;      /* as --part has it; NULL is all */
};

struct trace_profile {
    struct token_group group;
    json_t *section;
    /* For comparisons with other groups. */
    uint32_t *counts[LAYER_LIMIT]; /* [experts]; NULL for a layer without a record */
    double halves_jaccard[LAYER_LIMIT];
    double trained_tokens, loss; /* ABSENT and NaN where the trace does not say */
    struct mean token_decides;
};

/* Once its group is open: the counts alone, or everything. Free it even after a failure. */
int profile_count(struct trace_profile *profile);
int profile_measure(struct trace_profile *profile, const struct analysis_options *options);
void profile_free(struct trace_profile *profile);

static inline const char *profile_name(const struct trace_profile *profile)
{
    return profile->group.trace.name;
}

size_t profile_tokens(const struct trace_profile *profile, size_t layer);
/* Of the layer's requests. */
double profile_share(const struct trace_profile *profile, size_t layer, size_t expert);
struct uniform_router profile_router(const struct trace_profile *profile);
double profile_expert_gigabytes(const struct trace_profile *profile);
bool profile_has_weights(const struct trace_profile *profile);

struct layer_list {
    size_t count, at[LAYER_LIMIT];
};

struct layer_list profiles_common_layers(const struct trace_profile *profiles, size_t count);
/* For each expert, the sum of the groups' shares. The caller frees. */
double *profiles_total_shares(const struct trace_profile *profiles, size_t count, size_t layer);
