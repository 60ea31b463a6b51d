#include "tracer/routing/analysis/comparison.h"

#include "proto/util/alloc.h"
#include "tracer/routing/analysis/measures.h"
#include "tracer/routing/analysis/table.h"

/* Hot sets hold a 128th of the experts, then twice that, up to a half. */
enum { HOT_SET_SIZES = 7 };

struct expert_overlap {
    struct mean measured, uniform;
};

static void overlap_add(struct expert_overlap *overlap, double measured, double uniform)
{
    mean_add(&overlap->measured, measured);
    mean_add(&overlap->uniform, uniform);
}

static void add_pair(const struct trace_profile *a, const struct trace_profile *b,
                     struct expert_overlap *by_layer, json_t *study)
{
    const struct uniform_router router = profile_router(a);
    const char *const *names = TEXTS(a->group.trace.name, b->group.trace.name);
    struct expert_overlap pair = {0};
    for (size_t layer = 0; layer < LAYER_LIMIT; layer++) {
        if (!a->counts[layer] || !b->counts[layer])
            continue;
        const size_t tokens = profile_tokens(a, layer), half = tokens / 2;
        const double measured =
            a == b ? a->halves_jaccard[layer]
                   : used_jaccard(a->counts[layer], b->counts[layer], router.experts);
        const double uniform = a == b
                                   ? uniform_text_jaccard(router, half, tokens - half)
                                   : uniform_text_jaccard(router, tokens, profile_tokens(b, layer));
        table_add(study, TABLE_OVERLAP_MATRIX, names, NUMBERS((double)layer, measured, uniform));
        overlap_add(&pair, measured, uniform);
        overlap_add(&by_layer[layer], measured, uniform);
    }
    table_add(study, TABLE_OVERLAP, names, NUMBERS(mean_of(pair.measured), mean_of(pair.uniform)));
}

void compare_overlaps(const struct trace_profile *profiles, size_t count, json_t *study)
{
    struct expert_overlap between[LAYER_LIMIT] = {0}, halves[LAYER_LIMIT] = {0};
    for (size_t a = 0; a < count; a++)
        for (size_t b = a; b < count; b++)
            add_pair(&profiles[a], &profiles[b], a == b ? halves : between, study);
    for (size_t layer = 0; layer < LAYER_LIMIT; layer++)
        if (between[layer].measured.weight > 0)
            table_add(study, TABLE_OVERLAP_LAYERS, NULL,
                      NUMBERS((double)layer, mean_of(between[layer].measured),
                              mean_of(between[layer].uniform), mean_of(halves[layer].measured),
                              mean_of(halves[layer].uniform)));
}

void compare_two(const struct trace_profile *a, const struct trace_profile *b, json_t *study)
{
    const struct uniform_router router = profile_router(a);
    const size_t experts = router.experts;
    for (size_t layer = 0; layer < LAYER_LIMIT; layer++) {
        const uint32_t *counts_a = a->counts[layer], *counts_b = b->counts[layer];
        if (counts_a && counts_b)
            table_add(study, TABLE_COMPARISON, NULL,
                      NUMBERS((double)layer, used_jaccard(counts_a, counts_b, experts),
                              top_overlap(counts_a, counts_b, experts),
                              use_entropy(counts_a, experts), use_entropy(counts_b, experts),
                              uniform_text_jaccard(router, profile_tokens(a, layer),
                                                   profile_tokens(b, layer)),
                              fmin(TOP_EXPERTS / (double)experts, 1)));
    }
}

static bool have_one_text(const struct token_group *a, const struct token_group *b, bool paired)
{
    if (a->trace.tokens != b->trace.tokens || a->part != b->part)
        return false;
    for (size_t token = 0; token < a->trace.tokens && !paired; token++)
        if (!a->tokens.ids || !b->tokens.ids || group_id(a, token) != group_id(b, token))
            return false;
    return true;
}

/* The base model's trace comes first, then a run's by their steps, then any other adapter's. */
static size_t age_of(const struct trace_profile *profile)
{
    const json_t *manifest = profile->group.trace.manifest;
    if (field_size(manifest, "step"))
        return field_size(manifest, "step");
    return field_text(manifest, "adapter") || field_text(manifest, "adapter_fingerprint") ? SIZE_MAX
                                                                                          : 0;
}

static int add_shift(const struct trace_profile *a, const struct trace_profile *b, size_t layer,
                     json_t *study)
{
    AUTO_RECORD struct routing_record before = {0};
    AUTO_RECORD struct routing_record after = {0};
    TRY(trace_read(&a->group.trace, layer, &before));
    TRY(trace_read(&b->group.trace, layer, &after));
    if (before.tokens != after.tokens || before.top_k != after.top_k)
        return STATUS_OK;
    const struct uniform_router router = {a->group.trace.experts, before.top_k};
    const struct shift shift = measure_shift(&before, &after);
    const bool weighed = profile_has_weights(a) && profile_has_weights(b);
    table_add(study, TABLE_SHIFT, TEXTS(a->group.trace.name, b->group.trace.name),
              NUMBERS((double)layer, shift.jaccard, uniform_token_jaccard(router),
                      shift.tokens_changed, 1 - uniform_sharing(router, router.top_k),
                      shift.experts_changed, weighed ? shift.weight_moved : NAN,
                      1 - (double)router.top_k / (double)router.experts));
    return STATUS_OK;
}

int compare_shifts(const struct trace_profile *profiles, size_t count, bool paired, json_t *study)
{
    for (const struct trace_profile *b = profiles; b < profiles + count; b++) {
        const struct trace_profile *before = NULL;
        for (const struct trace_profile *a = profiles; a < profiles + count; a++)
            if ((!before || age_of(a) < age_of(before)) &&
                (a == b || have_one_text(&a->group, &b->group, paired)))
                before = a;
        for (size_t layer = 0; layer < LAYER_LIMIT && before && before != b; layer++)
            if (before->counts[layer] && b->counts[layer])
                TRY(add_shift(before, b, layer, study));
    }
    return STATUS_OK;
}

/* Every expert of the layers that all the traces have is a candidate for pinning. */
struct candidates {
    struct layer_list layers;
    size_t experts, count;
};

struct savings {
    struct mean requests, sweep;
};

static uint32_t requests_for(const struct trace_profile *profile,
                             const struct candidates *candidates, size_t index)
{
    return profile
        ->counts[candidates->layers.at[index / candidates->experts]][index % candidates->experts];
}

static size_t hot_set_size(const struct candidates *candidates, size_t index)
{
    return candidates->count >> (HOT_SET_SIZES - index);
}

static void leave_out(const struct trace_profile *profile, const struct candidates *candidates,
                      const uint32_t *all_counts, struct savings *savings, json_t *study)
{
    AUTO_FREE uint32_t *others = allocate(candidates->count, sizeof *others);
    double requests = 0, reads = 0, requests_saved = 0, reads_saved = 0;
    for (size_t i = 0; i < candidates->count; i++) {
        const uint32_t own = requests_for(profile, candidates, i);
        others[i] = all_counts[i] - own;
        requests += own;
        reads += own > 0;
    }
    AUTO_FREE size_t *order = rank_by_count(others, candidates->count);
    for (size_t size = 0, pinned = 0; size < HOT_SET_SIZES; size++) {
        for (; pinned < hot_set_size(candidates, size); pinned++) {
            requests_saved += requests_for(profile, candidates, order[pinned]);
            reads_saved += requests_for(profile, candidates, order[pinned]) > 0;
        }
        if (!pinned)
            continue;
        mean_add(&savings[size].requests, requests_saved / requests);
        mean_add(&savings[size].sweep, reads_saved / reads);
        table_add(study, TABLE_HOT_SETS_EACH, TEXTS(profile->group.trace.name),
                  NUMBERS((double)pinned, requests_saved / requests, reads_saved / reads,
                          (double)pinned / (double)candidates->count));
    }
}

void compare_hot_sets(const struct trace_profile *profiles, size_t count, json_t *study)
{
    struct candidates candidates = {profiles_common_layers(profiles, count),
                                    .experts = profiles->group.trace.experts};
    candidates.count = candidates.layers.count * candidates.experts;
    AUTO_FREE uint32_t *all_counts = allocate(candidates.count, sizeof *all_counts);
    for (size_t trace = 0; trace < count; trace++)
        for (size_t i = 0; i < candidates.count; i++)
            all_counts[i] += requests_for(&profiles[trace], &candidates, i);
    struct savings savings[HOT_SET_SIZES] = {0};
    for (size_t trace = 0; trace < count; trace++)
        leave_out(&profiles[trace], &candidates, all_counts, savings, study);

    const double token_reads = (double)(candidates.layers.count * profiles->group.trace.top_k);
    for (size_t size = 0; size < HOT_SET_SIZES; size++) {
        const double pinned = (double)hot_set_size(&candidates, size);
        const double gigabytes = pinned * profile_expert_gigabytes(profiles);
        const double saved = mean_of(savings[size].requests);
        const double uniform = pinned / (double)candidates.count;
        if (pinned > 0)
            table_add(study, TABLE_HOT_SETS, NULL,
                      NUMBERS(pinned, gigabytes, saved, mean_of(savings[size].sweep), uniform,
                              saved * token_reads / gigabytes, uniform * token_reads / gigabytes));
    }
}
