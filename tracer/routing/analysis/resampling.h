/* The Jensen-Shannon divergence, and how it varies as a group's blocks are drawn again. The draws
   depend only on the number of blocks, so two traces of one text are resampled alike. */
#pragma once

#include "tracer/routing/analysis/group.h"

/* Draw 0 is the data as it is. */
enum { RESAMPLES = 200, DRAWS = 1 + RESAMPLES };

/* A group's shares of one layer's requests in each draw of its blocks, with replacement. */
struct resampled {
    double *shares; /* [DRAWS, experts] */
    double entropies[DRAWS];
};

struct bounded {
    double value, low, high;
};

/* In bits. */
double entropy_of(const double *shares, size_t experts);
double divergence_of(const double *a, const double *b, size_t experts);

/* [blocks, experts]. The caller frees. */
uint32_t *count_by_block(const struct token_group *group, const struct routing_record *record);
/* The caller frees resampled->shares. */
void resample_blocks(const uint32_t *counts, size_t blocks, size_t experts,
                     struct resampled *resampled);
/* Each fills [DRAWS]. Between halves, draw 0 is the first against the second, and the others deal
   the blocks at random. */
void diverge_groups(const struct resampled *a, const struct resampled *b, size_t experts,
                    double *divergences);
void diverge_halves(const uint32_t *counts, size_t blocks, size_t experts, double *divergences);

/* Draw 0, and the middle 95% of the others. */
struct bounded estimate_range(const double *draws);
/* The same, but moved by the bias that resampling adds to a divergence. */
struct bounded estimate_centred(const double *draws);
