#include "tracer/routing/analysis/resampling.h"

#include "proto/util/alloc.h"
#include "proto/util/random.h"

#include <math.h>

enum { TAIL = RESAMPLES / 40, SEED_OF_DRAWS = 0, SEED_OF_HALVES = 1 };

static double surprise_of(double share)
{
    return share == 0 ? 0 : -share * log2(share);
}

double entropy_of(const double *shares, size_t experts)
{
    double bits = 0;
    for (size_t expert = 0; expert < experts; expert++)
        bits += surprise_of(shares[expert]);
    return bits;
}

static double divergence_given(const double *a, const double *b, size_t experts, double entropies)
{
    double bits = 0;
    for (size_t expert = 0; expert < experts; expert++)
        bits += surprise_of((a[expert] + b[expert]) / 2);
    bits -= entropies / 2;
    return bits < 0 ? 0 : bits;
}

double divergence_of(const double *a, const double *b, size_t experts)
{
    return divergence_given(a, b, experts, entropy_of(a, experts) + entropy_of(b, experts));
}

uint32_t *count_by_block(const struct token_group *group, const struct routing_record *record)
{
    const size_t experts = group->trace.experts;
    uint32_t *counts = allocate(group->blocks * experts, sizeof *counts);
    for (size_t block = 0, at = 0; block < group->blocks; block++)
        for (; at < size_min(group->block_ends[block], record->tokens) * record->top_k; at++)
            counts[block * experts + record->ids[at]]++;
    return counts;
}

/* NaN if the blocks hold nothing. */
static void pool(const uint32_t *counts, const size_t *blocks, size_t count, size_t experts,
                 double *shares)
{
    double total = 0;
    memset(shares, 0, experts * sizeof *shares);
    for (size_t i = 0; i < count; i++)
        for (size_t expert = 0; expert < experts; expert++)
            shares[expert] += counts[blocks[i] * experts + expert];
    for (size_t expert = 0; expert < experts; expert++)
        total += shares[expert];
    for (size_t expert = 0; expert < experts; expert++)
        shares[expert] /= total;
}

static size_t random_below(uint64_t *seed, size_t count)
{
    return (size_t)(random_unit(seed) * (double)count);
}

void resample_blocks(const uint32_t *counts, size_t blocks, size_t experts,
                     struct resampled *resampled)
{
    uint64_t seed = SEED_OF_DRAWS;
    resampled->shares = allocate(DRAWS * experts, sizeof *resampled->shares);
    for (size_t draw = 0; draw < DRAWS; draw++) {
        size_t drawn[BLOCK_LIMIT];
        for (size_t i = 0; i < blocks; i++)
            drawn[i] = draw ? random_below(&seed, blocks) : i;
        pool(counts, drawn, blocks, experts, resampled->shares + draw * experts);
        resampled->entropies[draw] = entropy_of(resampled->shares + draw * experts, experts);
    }
}

void diverge_groups(const struct resampled *a, const struct resampled *b, size_t experts,
                    double *divergences)
{
    for (size_t draw = 0; draw < DRAWS; draw++)
        divergences[draw] = divergence_given(a->shares + draw * experts, b->shares + draw * experts,
                                             experts, a->entropies[draw] + b->entropies[draw]);
}

void diverge_halves(const uint32_t *counts, size_t blocks, size_t experts, double *divergences)
{
    uint64_t seed = SEED_OF_HALVES;
    AUTO_FREE double *shares = allocate(2 * experts, sizeof *shares);
    size_t deck[BLOCK_LIMIT] = {0};
    for (size_t i = 0; i < blocks; i++)
        deck[i] = i;
    for (size_t draw = 0, half = blocks / 2; draw < DRAWS; draw++) {
        for (size_t i = 0; i < half && draw; i++) {
            const size_t other = i + random_below(&seed, blocks - i), block = deck[other];
            deck[other] = deck[i];
            deck[i] = block;
        }
        pool(counts, deck, half, experts, shares);
        pool(counts, deck + half, blocks - half, experts, shares + experts);
        divergences[draw] = divergence_of(shares, shares + experts, experts);
    }
}

static int compare_numbers(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double mean_of_resamples(const double *draws)
{
    double sum = 0;
    for (size_t draw = 1; draw < DRAWS; draw++)
        sum += draws[draw];
    return sum / RESAMPLES;
}

struct bounded estimate_range(const double *draws)
{
    if (isnan(mean_of_resamples(draws)))
        return (struct bounded){draws[0], NAN, NAN};
    double sorted[RESAMPLES];
    memcpy(sorted, draws + 1, sizeof sorted);
    qsort(sorted, RESAMPLES, sizeof *sorted, compare_numbers);
    return (struct bounded){draws[0], sorted[TAIL - 1], sorted[RESAMPLES - TAIL]};
}

struct bounded estimate_centred(const double *draws)
{
    const struct bounded range = estimate_range(draws);
    const double bias = mean_of_resamples(draws) - range.value;
    if (isnan(bias))
        return range;
    return (struct bounded){range.value, fmax(range.low - bias, 0), fmin(range.high - bias, 1)};
}
