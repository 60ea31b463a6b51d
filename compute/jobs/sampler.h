/* From logits to the next token. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct sampler {
    double temperature; /* 0 takes the likeliest */
    double top_p;       /* keeps the fewest likeliest tokens that have this much probability */
    uint64_t random;
};

/* The logits are finite. Among equals, the lower id counts as the likelier. */
uint32_t sampler_pick(struct sampler *sampler, const float *logits, size_t count);
