#include "tracer/routing/analysis/together.h"

#include "proto/util/alloc.h"
#include "tracer/routing/analysis/ranking.h"
#include "tracer/routing/analysis/table.h"

/* Two rare experts that meet once would be perfectly correlated. */
enum { LEAST_MEETINGS = 5 };

static size_t pair_index(size_t lower, size_t higher)
{
    return higher * (higher - 1) / 2 + lower;
}

void add_pairs_together(const struct routing_record *record, const uint32_t *counts, size_t experts,
                        size_t top, json_t *section)
{
    AUTO_FREE uint32_t *meetings = allocate(pair_index(0, experts) + 1, sizeof *meetings);
    for (size_t token = 0; token < record->tokens; token++) {
        const uint16_t *ids = record->ids + token * record->top_k;
        for (size_t i = 1; i < record->top_k; i++)
            for (size_t j = 0; j < i; j++)
                meetings[pair_index(size_min(ids[i], ids[j]), size_max(ids[i], ids[j]))]++;
    }
    const double tokens = (double)record->tokens;
    AUTO_FREE struct ranked *best = allocate(top, sizeof *best);
    for (size_t higher = 1; higher < experts; higher++)
        for (size_t lower = 0; lower < higher; lower++) {
            const double both = meetings[pair_index(lower, higher)], a = counts[lower],
                         b = counts[higher];
            if (both < LEAST_MEETINGS || a == tokens || b == tokens)
                continue;
            const double correlation =
                (tokens * both - a * b) / sqrt(a * (tokens - a) * b * (tokens - b));
            ranking_offer(best, top, (struct ranked){correlation, lower, higher});
        }
    for (const struct ranked *pair = best; pair < best + top && pair->score > 0; pair++) {
        const double both = meetings[pair_index(pair->item, pair->detail)];
        table_add(section, TABLE_TOGETHER, NULL,
                  NUMBERS((double)record->layer, (double)pair->item, (double)pair->detail, both,
                          both * tokens / counts[pair->item] / counts[pair->detail], pair->score));
    }
}
