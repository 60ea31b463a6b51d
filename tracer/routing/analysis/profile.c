#include "tracer/routing/analysis/profile.h"

#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "tracer/routing/analysis/expert_cache.h"
#include "tracer/routing/analysis/massive_activations.h"
#include "tracer/routing/analysis/measures.h"
#include "tracer/routing/analysis/table.h"
#include "tracer/routing/analysis/together.h"
#include "tracer/routing/analysis/token_habits.h"

#include <math.h>

static const size_t PREFIXES[] = {1, 8, 16, 24, 32, 64, 96, 127, 128, 192, 256, 384, 512};
enum {
    DISTANCES = 11,               /* 1, 2, 4, ... */
    SIMULATED_REQUESTS = 1 << 18, /* enough of a uniform router to steady its hit rates */
};

/* The columns of the table of layers that have a mean in the summary. */
enum figure { UNIQUE, TOP_SHARE, ENTROPY, EFFECTIVE, NEXT_TOKEN, NEXT_LAYER, FIGURES };

struct totals {
    struct mean measured[FIGURES], uniform[FIGURES], unique_ratio;
    struct mean locality[DISTANCES];
    struct cache_study cache;
};

size_t profile_tokens(const struct trace_profile *profile, size_t layer)
{
    return size_min(profile->group.trace.places[layer].tokens, profile->group.trace.prefix);
}

double profile_share(const struct trace_profile *profile, size_t layer, size_t expert)
{
    return profile->counts[layer][expert] /
           (double)(profile_tokens(profile, layer) * profile->group.trace.places[layer].top_k);
}

struct layer_list profiles_common_layers(const struct trace_profile *profiles, size_t count)
{
    struct layer_list layers = {0};
    for (size_t layer = 0; layer < LAYER_LIMIT; layer++) {
        size_t having = 0;
        for (size_t i = 0; i < count; i++)
            having += profiles[i].counts[layer] != NULL;
        if (having == count)
            layers.at[layers.count++] = layer;
    }
    return layers;
}

double *profiles_total_shares(const struct trace_profile *profiles, size_t count, size_t layer)
{
    const size_t experts = profiles->group.trace.experts;
    double *totals = allocate(experts, sizeof *totals);
    for (size_t i = 0; i < count; i++)
        for (size_t expert = 0; expert < experts; expert++)
            totals[expert] += profile_share(&profiles[i], layer, expert);
    return totals;
}

struct uniform_router profile_router(const struct trace_profile *profile)
{
    return (struct uniform_router){profile->group.trace.experts, profile->group.trace.top_k};
}

double profile_expert_gigabytes(const struct trace_profile *profile)
{
    const size_t bytes = field_size(profile->group.trace.manifest, "expert_bytes");
    const bool is_k3 =
        profile->group.trace.experts == K3_EXPERTS && profile->group.trace.top_k == K3_TOP_K;
    return bytes ? (double)bytes / 1e9 : is_k3 ? K3_EXPERT_BYTES / 1e9 : NAN;
}

bool profile_has_weights(const struct trace_profile *profile)
{
    return !json_is_false(json_object_get(profile->group.trace.manifest, "has_weights"));
}

static void set_by_number(json_t *object, size_t number, json_t *value)
{
    AUTO_FREE char *key = text_printf("%zu", number);
    json_object_set_new(object, key, value);
}

/* Two tokens of different sequences are not neighbours. */
static double jaccard_at_distance(const struct token_group *group,
                                  const struct routing_record *record, size_t distance)
{
    struct mean jaccard = {0};
    for (size_t first = 0, run = 0, end; first < record->tokens; first = end, run++) {
        end = size_min(group->run_ends[run], record->tokens);
        add_token_jaccards(record, record, distance, first, end, &jaccard);
    }
    return mean_of(jaccard);
}

static double jaccard_with_next(const struct routing_record *record,
                                const struct routing_record *next)
{
    struct mean jaccard = {0};
    if (next->layer == record->layer + 1 && next->tokens == record->tokens)
        add_token_jaccards(record, next, 0, 0, record->tokens, &jaccard);
    return mean_of(jaccard);
}

/* Also as the original's analysis.json has it, under "rows". */
static void add_layer_row(struct trace_profile *profile, const struct routing_record *record,
                          const double *figures, double expected)
{
    const json_t *entry = trace_layer_entry(&profile->group.trace, record->layer);
    const json_t *seconds = json_object_get(entry, "seconds");
    const json_t *bytes = json_object_get(entry, "bytes_read");
    json_t *row = json_copy(table_add(
        profile->section, TABLE_LAYERS, NULL,
        NUMBERS((double)record->layer, figures[UNIQUE], expected, figures[TOP_SHARE],
                figures[ENTROPY], figures[EFFECTIVE], figures[NEXT_TOKEN], figures[NEXT_LAYER],
                json_is_number(seconds) ? json_number_value(seconds) : ABSENT,
                json_is_number(bytes) ? json_number_value(bytes) / 1e9 : ABSENT)));
    json_object_del(row, "layer");
    json_object_del(row, "seconds");
    json_object_del(row, "gigabytes");
    field_set_size(row, "n", record->tokens);
    set_by_number(json_object_get(profile->section, "rows"), record->layer, row);
}

static void add_figures(struct trace_profile *profile, const struct routing_record *record,
                        const struct routing_record *next, struct totals *totals)
{
    const size_t experts = profile->group.trace.experts, tokens = record->tokens;
    const uint32_t *counts = profile->counts[record->layer];
    const struct uniform_router router = {experts, record->top_k};
    const double measured[FIGURES] = {
        [UNIQUE] = (double)count_used(counts, experts),
        [TOP_SHARE] = top_share(counts, experts),
        [ENTROPY] = use_entropy(counts, experts),
        [EFFECTIVE] = profile_has_weights(profile) ? effective_experts(record) : NAN,
        [NEXT_TOKEN] = jaccard_at_distance(&profile->group, record, 1),
        [NEXT_LAYER] = jaccard_with_next(record, next),
    };
    const double uniform[FIGURES] = {
        [UNIQUE] = uniform_unique(router, tokens),
        [TOP_SHARE] = uniform_top_share(router, tokens, TOP_EXPERTS),
        [ENTROPY] = uniform_use_entropy(router, tokens),
        [EFFECTIVE] = (double)record->top_k,
        [NEXT_TOKEN] = uniform_token_jaccard(router),
        [NEXT_LAYER] = uniform_token_jaccard(router),
    };
    add_layer_row(profile, record, measured, uniform[UNIQUE]);
    for (size_t figure = 0; figure < FIGURES; figure++) {
        mean_add(&totals->measured[figure], measured[figure]);
        mean_add(&totals->uniform[figure], uniform[figure]);
    }
    mean_add(&totals->unique_ratio, measured[UNIQUE] / round_to(uniform[UNIQUE], 1));
    for (size_t i = 0; i < DISTANCES; i++)
        mean_add(&totals->locality[i],
                 jaccard_at_distance(&profile->group, record, (size_t)1 << i));
}

static void add_prefix_curve(struct trace_profile *profile, const struct routing_record *record)
{
    json_t *curve = json_object();
    for (size_t i = 0, tokens = 0; tokens < record->tokens; i++) {
        tokens = i < COUNT_OF(PREFIXES) ? size_min(PREFIXES[i], record->tokens) : record->tokens;
        AUTO_FREE uint32_t *counts =
            count_requests(record, profile->group.trace.experts, 0, tokens);
        set_by_number(curve, tokens,
                      json_integer((json_int_t)count_used(counts, profile->group.trace.experts)));
    }
    set_by_number(json_object_get(profile->section, "prefix_curves"), record->layer, curve);
}

static void add_load(struct trace_profile *profile, const struct routing_record *record,
                     double overload_ratio)
{
    const struct uniform_router router = {profile->group.trace.experts, record->top_k};
    const uint32_t *counts = profile->counts[record->layer];
    const double even = (double)(record->tokens * record->top_k) / (double)router.experts;
    const double most = overload_ratio * fmax(even, 1); /* one request is never too many */
    json_t *all = json_array(), *dead = json_array(), *overloaded = json_array();
    size_t busiest = 0;
    for (size_t expert = 0; expert < router.experts; expert++) {
        json_array_append_new(all, json_integer(counts[expert]));
        if (!counts[expert] || counts[expert] > most)
            json_array_append_new(counts[expert] ? overloaded : dead,
                                  json_integer((json_int_t)expert));
        if (counts[expert] > counts[busiest])
            busiest = expert;
    }
    json_t *row = table_add(profile->section, TABLE_LOAD, NULL,
                            NUMBERS((double)record->layer, (double)json_array_size(dead),
                                    (double)router.experts - uniform_unique(router, record->tokens),
                                    (double)json_array_size(overloaded),
                                    uniform_above(router, record->tokens, most), (double)busiest,
                                    counts[busiest] / even));
    json_object_update_new(row, json_pack("{s:o, s:o, s:o}", "dead_experts", dead,
                                          "overloaded_experts", overloaded, "counts", all));
}

static double halves_jaccard(const struct routing_record *record, size_t experts)
{
    const size_t half = record->tokens / 2;
    AUTO_FREE uint32_t *first = count_requests(record, experts, 0, half);
    AUTO_FREE uint32_t *second = count_requests(record, experts, half, record->tokens);
    return half ? used_jaccard(first, second, experts) : NAN;
}

static void add_token_agreement(struct trace_profile *profile, const struct routing_record *record)
{
    const struct token_agreement agreement = measure_token_agreement(&profile->group, record);
    mean_add(&profile->token_decides, agreement.decided);
    table_add(profile->section, TABLE_TOKEN_ALONE, NULL,
              NUMBERS((double)record->layer, agreement.same_token, agreement.any_tokens,
                      agreement.decided));
}

static void add_layer(struct trace_profile *profile, const struct routing_record *record,
                      const struct routing_record *next, const struct analysis_options *options,
                      struct totals *totals)
{
    const size_t experts = profile->group.trace.experts;
    profile->counts[record->layer] = count_requests(record, experts, 0, record->tokens);
    profile->halves_jaccard[record->layer] = halves_jaccard(record, experts);
    add_figures(profile, record, next, totals);
    add_prefix_curve(profile, record);
    add_load(profile, record, options->overload_ratio);
    cache_study_add(&totals->cache, record);
    add_pairs_together(record, profile->counts[record->layer], experts, options->top,
                       profile->section);
    if (profile->group.by_id)
        add_token_agreement(profile, record);
}

static int add_layers(struct trace_profile *profile, const struct analysis_options *options,
                      struct totals *totals)
{
    AUTO_RECORD struct routing_record record = {0};
    for (size_t layer = 0; layer < LAYER_LIMIT; layer++) {
        if (!profile->group.trace.places[layer].tokens)
            continue;
        AUTO_RECORD struct routing_record before = record;
        TRY(trace_read(&profile->group.trace, layer, &record));
        if (before.tokens)
            add_layer(profile, &before, &record, options, totals);
    }
    add_layer(profile, &record, &(struct routing_record){0}, options, totals);
    return STATUS_OK;
}

static void add_prefix_table(struct trace_profile *profile)
{
    const size_t longest = profile->group.trace.tokens;
    for (size_t i = 0, tokens = 0; tokens < longest; i++) {
        tokens = i < COUNT_OF(PREFIXES) ? size_min(PREFIXES[i], longest) : longest;
        AUTO_FREE char *key = text_printf("%zu", tokens);
        struct mean distinct = {0};
        const char *layer;
        const json_t *curve;
        json_object_foreach (json_object_get(profile->section, "prefix_curves"), layer, curve)
            mean_add(&distinct, json_object_get(curve, key) ? field_real(curve, key) : NAN);
        table_add(profile->section, TABLE_PREFIX, NULL,
                  NUMBERS((double)tokens, mean_of(distinct),
                          uniform_unique(profile_router(profile), tokens)));
    }
}

static void add_cache_table(struct trace_profile *profile, const struct cache_study *measured)
{
    const struct trace *trace = &profile->group.trace;
    struct cache_study uniform = cache_study_start(trace->experts, trace->top_k);
    AUTO_RECORD struct routing_record record = record_allocate(0, trace->tokens, trace->top_k);
    uint64_t seed = 0;
    for (size_t draws = 0; draws < LAYER_LIMIT && uniform.requests < SIMULATED_REQUESTS; draws++) {
        uniform_draw(&record, trace->experts, &seed);
        cache_study_add(&uniform, &record);
    }
    for (size_t i = 0; i < measured->count; i++) {
        const double held = (double)(measured->sizes[i] * trace->layer_count);
        table_add(profile->section, TABLE_CACHE, NULL,
                  NUMBERS((double)measured->sizes[i], held * profile_expert_gigabytes(profile),
                          (double)measured->lru_hits[i] / (double)measured->requests,
                          (double)measured->optimal_hits[i] / (double)measured->requests,
                          (double)uniform.lru_hits[i] / (double)uniform.requests,
                          (double)uniform.optimal_hits[i] / (double)uniform.requests));
    }
}

static void add_means(struct trace_profile *profile, const struct totals *totals)
{
    static const char *const names[FIGURES] = {"unique", "top100_share", "H_use_bits",
                                               "eff_k",  "jac_t",        "jac_L"};
    field_set_real(profile->section, "mean_unique_ratio",
                   round_to(mean_of(totals->unique_ratio), 3));
    for (size_t i = 0; i < FIGURES; i++)
        table_add(profile->section, TABLE_SUMMARY, &names[i],
                  NUMBERS(mean_of(totals->measured[i]), mean_of(totals->uniform[i])));
    for (size_t i = 0; i < DISTANCES && totals->locality[i].weight > 0; i++)
        table_add(profile->section, TABLE_LOCALITY, NULL,
                  NUMBERS((double)((size_t)1 << i), mean_of(totals->locality[i]),
                          uniform_token_jaccard(profile_router(profile))));
}

static json_t *begin_section(const struct trace *trace)
{
    static const char *const echoed[] = {"tag",         "total_seconds", "bytes_read",
                                         "peak_rss_gb", "loss",          "adapter"};
    json_t *section = json_pack("{s:s?}", "name", trace->name);
    for (size_t i = 0; i < COUNT_OF(echoed); i++)
        json_object_set(section, echoed[i], json_object_get(trace->manifest, echoed[i]));
    field_set_size(section, "n_tokens", trace->tokens);
    field_set_size(section, "experts", trace->experts);
    field_set_size(section, "top_k", trace->top_k);
    json_object_update_new(section, json_pack("{s:{}, s:{}}", "rows", "prefix_curves"));
    return section;
}

static int add_labels(struct trace_profile *profile)
{
    const struct trace *trace = &profile->group.trace;
    AUTO_FREE float *trained = NULL, *losses = NULL;
    TRY(trace_read_values(trace, "trained", &trained));
    TRY(trace_read_values(trace, "loss", &losses));
    struct mean loss = {0};
    profile->trained_tokens = trained ? 0 : ABSENT;
    for (size_t token = 0; token < trace->tokens; token++) {
        profile->trained_tokens += trained && trained[trace_place(trace, token)] > 0;
        mean_add(&loss, losses ? losses[trace_place(trace, token)] : NAN);
    }
    const json_t *stated = json_object_get(trace->manifest, "loss");
    const bool is_whole = trace->tokens == trace->stored_tokens && json_is_number(stated);
    profile->loss = is_whole ? json_number_value(stated) : mean_of(loss);
    return STATUS_OK;
}

int profile_count(struct trace_profile *profile)
{
    const struct trace *trace = &profile->group.trace;
    for (size_t layer = 0; layer < LAYER_LIMIT; layer++) {
        if (!trace->places[layer].tokens)
            continue;
        AUTO_RECORD struct routing_record record = {0};
        TRY(trace_read(trace, layer, &record));
        profile->counts[layer] = count_requests(&record, trace->experts, 0, record.tokens);
    }
    return STATUS_OK;
}

int profile_measure(struct trace_profile *profile, const struct analysis_options *options)
{
    const struct trace *trace = &profile->group.trace;
    profile->section = begin_section(trace);
    struct totals totals = {.cache = cache_study_start(trace->experts, trace->top_k)};
    TRY(add_labels(profile));
    TRY(add_layers(profile, options, &totals));
    add_prefix_table(profile);
    add_means(profile, &totals);
    add_cache_table(profile, &totals.cache);
    return find_massive_tokens(&profile->group, options->massive_ratio, profile->section);
}

void profile_free(struct trace_profile *profile)
{
    for (size_t layer = 0; layer < LAYER_LIMIT; layer++)
        free(profile->counts[layer]);
    json_decref(profile->section);
    group_close(&profile->group);
}
