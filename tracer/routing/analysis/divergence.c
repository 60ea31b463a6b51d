#include "tracer/routing/analysis/divergence.h"

#include "proto/util/alloc.h"
#include "tracer/routing/analysis/mean.h"
#include "tracer/routing/analysis/resampling.h"
#include "tracer/routing/analysis/table.h"

/* Rounding must not set a group apart from its own copy. */
static const double SAME_BITS = 1e-12;

struct draws {
    double at[DRAWS];
};

struct contrast {
    const struct trace_profile *profiles;
    size_t count, paired, experts; /* `paired` is all the groups, or none */
    json_t *study;
    /* Of the layer at hand, and then their means over the layers. */
    struct draws *halves, *pairs; /* [count], [paired, paired] */
    struct draws *mean_halves, *mean_pairs;
    struct mean *from_rest;
};

static void add_row(const struct contrast *self, size_t a, size_t b, struct bounded estimate,
                    double limit, const size_t *layer)
{
    const char *verdict = isnan(estimate.value + limit)        ? ""
                          : estimate.value > limit + SAME_BITS ? "outside"
                                                               : "inside";
    const double numbers[] = {layer ? (double)*layer : 0, estimate.value, estimate.low,
                              estimate.high, limit};
    table_add(self->study, layer ? TABLE_DIVERGENCE_LAYERS : TABLE_DIVERGENCE,
              TEXTS(profile_name(&self->profiles[a]), profile_name(&self->profiles[b]), verdict),
              numbers + !layer);
}

/* Without a layer, for the means. */
static void add_rows(const struct contrast *self, const struct draws *halves,
                     const struct draws *pairs, const size_t *layer)
{
    AUTO_FREE struct bounded *own = allocate(self->count, sizeof *own);
    for (size_t a = 0; a < self->count; a++)
        own[a] = estimate_range(halves[a].at);
    for (size_t a = 0; a < self->count; a++) {
        add_row(self, a, a, own[a], own[a].high, layer);
        for (size_t b = a + 1; b < self->paired; b++)
            add_row(self, a, b, estimate_centred(pairs[a * self->paired + b].at),
                    own[a].high > own[b].high || isnan(own[a].high) ? own[a].high : own[b].high,
                    layer);
    }
}

static int resample_group(struct contrast *self, size_t index, size_t layer,
                          struct resampled *resampled)
{
    const struct token_group *group = &self->profiles[index].group;
    AUTO_RECORD struct routing_record record = {0};
    TRY(trace_read(&group->trace, layer, &record));
    AUTO_FREE uint32_t *counts = count_by_block(group, &record);
    diverge_halves(counts, group->blocks, self->experts, self->halves[index].at);
    if (self->paired)
        resample_blocks(counts, group->blocks, self->experts, &resampled[index]);
    return STATUS_OK;
}

static void add_distances_from_rest(struct contrast *self, size_t layer)
{
    AUTO_FREE double *totals = profiles_total_shares(self->profiles, self->count, layer);
    AUTO_FREE double *own = allocate(self->experts, sizeof *own),
                     *rest = allocate(self->experts, sizeof *rest);
    for (size_t i = 0; i < self->count && self->count > 1; i++) {
        for (size_t expert = 0; expert < self->experts; expert++) {
            own[expert] = profile_share(&self->profiles[i], layer, expert);
            rest[expert] = fmax(totals[expert] - own[expert], 0) / (double)(self->count - 1);
        }
        mean_add(&self->from_rest[i], divergence_of(own, rest, self->experts));
    }
}

static void add_to_means(struct draws *means, const struct draws *values, size_t count,
                         size_t layers)
{
    for (size_t i = 0; i < count; i++)
        for (size_t draw = 0; draw < DRAWS; draw++)
            means[i].at[draw] += values[i].at[draw] / (double)layers;
}

static int add_layer(struct contrast *self, size_t layer, size_t layers)
{
    AUTO_FREE struct resampled *resampled = allocate(self->paired, sizeof *resampled);
    int status = STATUS_OK;
    for (size_t i = 0; i < self->count && status == STATUS_OK; i++)
        status = resample_group(self, i, layer, resampled);
    for (size_t a = 0; a < self->paired; a++) {
        for (size_t b = a + 1; b < self->paired && status == STATUS_OK; b++)
            diverge_groups(&resampled[a], &resampled[b], self->experts,
                           self->pairs[a * self->paired + b].at);
        free(resampled[a].shares);
    }
    TRY(status);
    add_rows(self, self->halves, self->pairs, &layer);
    add_to_means(self->mean_halves, self->halves, self->count, layers);
    add_to_means(self->mean_pairs, self->pairs, self->paired * self->paired, layers);
    add_distances_from_rest(self, layer);
    return STATUS_OK;
}

static void add_group(const struct contrast *self, size_t index, bool has_layers)
{
    const struct trace_profile *profile = &self->profiles[index];
    const struct bounded halves =
        has_layers ? estimate_range(self->mean_halves[index].at) : (struct bounded){NAN, NAN, NAN};
    table_add(self->study, TABLE_GROUPS, TEXTS(profile_name(profile)),
              NUMBERS((double)profile->group.rows, (double)profile->group.trace.tokens,
                      profile->trained_tokens, profile->loss, mean_of(profile->token_decides),
                      halves.value, halves.low, halves.high, mean_of(self->from_rest[index])));
}

int compare_divergences(const struct trace_profile *profiles, size_t count, json_t *study)
{
    const size_t paired = count <= PAIRED_GROUP_LIMIT ? count : 0, each = count + paired * paired;
    AUTO_FREE struct draws *draws = allocate(2 * each, sizeof *draws);
    AUTO_FREE struct mean *from_rest = allocate(count, sizeof *from_rest);
    struct contrast self = {
        profiles, count,         paired,       profiles->group.trace.experts, study,
        draws,    draws + count, draws + each, draws + each + count,          from_rest};
    const struct layer_list layers = profiles_common_layers(profiles, count);
    for (size_t i = 0; i < layers.count; i++)
        TRY(add_layer(&self, layers.at[i], layers.count));
    if (layers.count)
        add_rows(&self, self.mean_halves, self.mean_pairs, NULL);
    for (size_t i = 0; i < count; i++)
        add_group(&self, i, layers.count > 0);
    return STATUS_OK;
}
