#include "tracer/routing/analysis/pruning.h"

#include "proto/util/alloc.h"
#include "tracer/routing/analysis/ranking.h"

#include <stdio.h>

int kept_shares_parse(const char *list, struct kept_shares *shares)
{
    for (const char *at = list; at;) {
        char *end = NULL;
        const double percent = strtod(at, &end);
        end += *end == '%';
        if (!(percent > 0 && percent < 100) || (*end && *end != ',') ||
            shares->count == EXPERT_SET_LIMIT)
            return REFUSE("--keep takes up to %d percentages between 0 and 100, such as 90,75,50, "
                          "not '%s'",
                          EXPERT_SET_LIMIT, list);
        shares->percents[shares->count++] = percent;
        at = *end ? end + 1 : NULL;
    }
    return STATUS_OK;
}

static size_t kept_experts(double percent, size_t experts)
{
    return (size_t)lround(percent / 100 * (double)experts);
}

static void print_layer(const struct study *study, size_t layer, size_t kept)
{
    const size_t experts = study->profiles->group.trace.experts;
    AUTO_FREE double *totals = profiles_total_shares(study->profiles, study->count, layer);
    AUTO_FREE struct ranked *busiest = allocate(kept, sizeof *busiest);
    AUTO_FREE bool *is_kept = allocate(experts, sizeof *is_kept);
    for (size_t expert = 0; expert < experts; expert++)
        ranking_offer(busiest, kept, (struct ranked){1 + totals[expert], expert, 0});
    for (size_t i = 0; i < kept; i++)
        is_kept[busiest[i].item] = true;
    printf("%zu", layer);
    for (size_t expert = 0, printed = 0; expert < experts; expert++)
        if (!is_kept[expert])
            printf("%c%zu", printed++ ? ',' : ':', expert);
}

int print_least_used(const struct study *study, const struct kept_shares *shares)
{
    const struct trace *trace = &study->profiles->group.trace;
    const struct layer_list layers = profiles_common_layers(study->profiles, study->count);
    if (!layers.count)
        return REFUSE("the traces have no layer in common; name traces of one model");
    for (size_t i = 0; i < shares->count; i++) {
        const size_t kept = kept_experts(shares->percents[i], trace->experts);
        if (kept < trace->top_k || kept == trace->experts)
            return REFUSE("--keep %g%% is %zu of %zu experts, and a token takes %zu; give a "
                          "percentage that keeps from %zu to %zu",
                          shares->percents[i], kept, trace->experts, trace->top_k, trace->top_k,
                          trace->experts - 1);
    }
    for (size_t i = 0; i < shares->count; i++) {
        const size_t kept = kept_experts(shares->percents[i], trace->experts);
        printf("busiest-%zu-of-%zu=", kept, trace->experts);
        for (size_t at = 0; at < layers.count; at++) {
            print_layer(study, layers.at[at], kept);
            putchar(at + 1 < layers.count ? '+' : '\n');
        }
    }
    return STATUS_OK;
}
