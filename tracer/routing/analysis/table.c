#include "tracer/routing/analysis/table.h"

#include "proto/util/alloc.h"
#include "proto/util/fields.h"

#include <stdio.h>

// clang-format off
#define DIVERGENCE_COLUMNS \
    {"a", "A", .decimals = TEXT}, \
    {"b", "B", TEXT, "A itself stands for A's two halves"}, \
    {"divergence", "divergence", 4, \
     "Jensen-Shannon, of their shares of the requests: from 0 to 1 bit"}, \
    {"low", "low", 4, "of its 95% interval; for halves, of 95% of those dealt at random"}, \
    {"high", "high", .decimals = 4}, \
    {"halves_high", "halves reach", 4, "the higher of the two groups' limits for halves"}, \
    {"verdict", "verdict", TEXT, "outside, if the divergence is beyond that"}
// clang-format on

const struct statistics_table TABLES[TABLE_COUNT] = {
    [TABLE_LAYERS] =
        {"layers", "Layers", .rounded = true,
         .columns =
             {{"layer", "layer", .decimals = WHOLE},
              {"unique", "unique", WHOLE, "experts that some token chose"},
              {"expected_uniform", "uniform exp.", 1, "that number under a uniform router"},
              {"top100_share", "top100 share", 3, "the busiest 100 experts' share of the requests"},
              {"H_use_bits", "H_use bits", 2, "the entropy of the experts' shares of the requests"},
              {"eff_k", "eff_k", 2, "effective experts a token: 2 to the entropy of its weights"},
              {"jac_t", "jac_t", 3, "the Jaccard index of a token's experts and the next token's"},
              {"jac_L", "jac_L", 3, "the same, with its experts at the next layer"},
              {"seconds", "s", 9, "seconds that the layer took"},
              {"gigabytes", "GB", 2, "read for the layer"}}},
    [TABLE_PREFIX] = {"prefix", "Distinct experts in the first N tokens",
                      .columns = {{"n", "N", .decimals = WHOLE},
                                  {"measured", "measured", .decimals = 0},
                                  {"uniform", "uniform", .decimals = 0}}},
    [TABLE_SUMMARY] = {"summary", "Means over the layers",
                       .columns = {{"figure", "figure", TEXT, "a column of the table of layers"},
                                   {"measured", "measured", .decimals = 3},
                                   {"uniform", "uniform", .decimals = 3}}},
    [TABLE_LOCALITY] = {"locality", "Jaccard index of two tokens' experts, by their distance",
                        .columns = {{"distance", "distance", .decimals = WHOLE},
                                    {"jaccard", "measured", .decimals = 3},
                                    {"uniform", "uniform", .decimals = 3}}},
    [TABLE_CACHE] = {"cache", "Hit rate of a cache for each layer, token by token",
                     .columns = {{"experts", "experts a layer", .decimals = WHOLE},
                                 {"gigabytes", "GB", .decimals = 3},
                                 {"lru", "LRU", 3, "evicts the expert that was used longest ago"},
                                 {"optimal", "best possible", .decimals = 3},
                                 {"uniform_lru", "uniform LRU", .decimals = 3},
                                 {"uniform_optimal", "uniform best", .decimals = 3}}},
    [TABLE_LOAD] = {"load", "Dead and overloaded experts",
                    .columns = {{"layer", "layer", .decimals = WHOLE},
                                {"dead", "dead", .decimals = WHOLE},
                                {"uniform_dead", "uniform", .decimals = 1},
                                {"overloaded", "overloaded", .decimals = WHOLE},
                                {"uniform_overloaded", "uniform", .decimals = 1},
                                {"busiest", "busiest", .decimals = WHOLE},
                                {"busiest_load", "its load / even", .decimals = 1}}},
    [TABLE_MASSIVE] = {"massive", "Tokens with a massive residual norm",
                       .columns = {{"token", "token", .decimals = WHOLE},
                                   {"id", "id", .decimals = WHOLE},
                                   {"layers", "layers", .decimals = WHOLE},
                                   {"first_layer", "first", .decimals = WHOLE},
                                   {"peak_layer", "peak", .decimals = WHOLE},
                                   {"norm", "norm there", .decimals = 1},
                                   {"ratio", "norm / median", .decimals = 1}}},
    [TABLE_TOKEN_ALONE] =
        {"token_alone", "How much of routing the token alone decides",
         .columns = {{"layer", "layer", .decimals = WHOLE},
                     {"same_token", "same token", 3,
                      "the share of their experts that two occurrences of an id have in common"},
                     {"any_tokens", "any tokens", 3, "the same for two tokens of any ids"},
                     {"decided", "decided", 3,
                      "1 if the id decides the experts, 0 if it says nothing"}}},
    [TABLE_TOGETHER] = {"together", "Experts that are chosen together", .lengthy = true,
                        .columns = {{"layer", "layer", .decimals = WHOLE},
                                    {"a", "expert", .decimals = WHOLE},
                                    {"b", "with", .decimals = WHOLE},
                                    {"tokens", "tokens", WHOLE, "that chose both"},
                                    {"lift", "lift", 2,
                                     "over the number if the two were independent"},
                                    {"correlation", "correlation", .decimals = 3}}},
    [TABLE_GROUPS] = {"groups", "Groups", .compares = true,
                      .columns = {{"group", "group", .decimals = TEXT},
                                  {"rows", "rows", .decimals = WHOLE},
                                  {"tokens", "tokens", .decimals = WHOLE},
                                  {"trained", "trained", WHOLE,
                                   "tokens that are labels, as an answer's are"},
                                  {"loss", "loss", .decimals = 4},
                                  {"token_alone", "token alone", 3,
                                   "1 if a token's id decides its experts, 0 if it says nothing"},
                                  {"halves", "halves", 4,
                                   "the divergence, in bits, of its first half from its second"},
                                  {"halves_low", "low", 4, "of 95% of halves dealt at random"},
                                  {"halves_high", "high", .decimals = 4},
                                  {"from_rest", "from the rest", 4,
                                   "its divergence from the mean of the others"}}},
    [TABLE_DIVERGENCE] = {"divergence", "Divergence between groups, over the layers",
                          .compares = true, .columns = {DIVERGENCE_COLUMNS}},
    [TABLE_DIVERGENCE_LAYERS] = {"divergence_layers", "Divergence between groups, at each layer",
                                 .compares = true, .lengthy = true,
                                 .columns = {{"layer", "layer", .decimals = WHOLE},
                                             DIVERGENCE_COLUMNS}},
    [TABLE_PARTICULAR] = {"particular", "Experts that are particular to a group", .compares = true,
                          .columns = {{"group", "group", .decimals = TEXT},
                                      {"layer", "layer", .decimals = WHOLE},
                                      {"expert", "expert", .decimals = WHOLE},
                                      {"share", "share", 3, "of the group's tokens that choose it"},
                                      {"share_in_rest", "in the rest", 3,
                                       "the mean of the other groups' shares"},
                                      {"takes", "takes most", .decimals = TEXT}}},
    [TABLE_EXPERT_TOKENS] = {"expert_tokens", "The tokens that each expert takes most",
                             .compares = true, .lengthy = true,
                             .columns = {{"group", "group", .decimals = TEXT},
                                         {"layer", "layer", .decimals = WHOLE},
                                         {"expert", "expert", .decimals = WHOLE},
                                         {"id", "id", .decimals = WHOLE},
                                         {"text", "token", .decimals = TOKEN},
                                         {"count", "times", .decimals = WHOLE},
                                         {"share", "share", 3, "of that token's occurrences"},
                                         {"context", "context", TOKEN,
                                          "where it gave the expert the most weight"}}},
    [TABLE_TOKENS] = {"tokens", "Every token's experts", .compares = true, .lengthy = true,
                      .columns = {{.key = "group"},
                                  {.key = "row"},
                                  {.key = "position"},
                                  {.key = "id"},
                                  {.key = "text"},
                                  {.key = "trained"},
                                  {.key = "loss"},
                                  {.key = "layer"},
                                  {.key = "expert"},
                                  {.key = "weight"}}},
    [TABLE_COMPARISON] =
        {"comparison", "The two traces, layer by layer", .compares = true,
         .columns = {{"layer", "layer", .decimals = WHOLE},
                     {"jaccard", "jaccard", 3,
                      "experts that both used, over those that either did"},
                     {"top100_overlap", "top100 overlap", 2,
                      "what their busiest 100 have in common"},
                     {"H_use_a", "H_use A", 2,
                      "the entropy, in bits, of the first one's use of the experts"},
                     {"H_use_b", "H_use B", 2, "that of the second"},
                     {"uniform_jaccard", "uniform jaccard", .decimals = 3},
                     {"uniform_top100_overlap", "uniform top100", .decimals = 2}}},
    [TABLE_OVERLAP] = {"overlap",
                       "Jaccard index of the experts used, over the layers (a trace with itself: "
                       "its two halves)",
                       .compares = true,
                       .columns = {{"a", "A", .decimals = TEXT},
                                   {"b", "B", .decimals = TEXT},
                                   {"jaccard", "measured", .decimals = 3},
                                   {"uniform", "uniform", .decimals = 3}}},
    [TABLE_OVERLAP_LAYERS] = {"overlap_layers", "The same at each layer, over the traces",
                              .compares = true,
                              .columns = {{"layer", "layer", .decimals = WHOLE},
                                          {"between", "between traces", .decimals = 3},
                                          {"uniform_between", "uniform", .decimals = 3},
                                          {"halves", "between halves", .decimals = 3},
                                          {"uniform_halves", "uniform", .decimals = 3}}},
    [TABLE_OVERLAP_MATRIX] = {"overlap_matrix", "The Jaccard matrix of each layer",
                              .compares = true, .lengthy = true,
                              .columns = {{"layer", "layer", .decimals = WHOLE},
                                          {"a", "A", .decimals = TEXT},
                                          {"b", "B", .decimals = TEXT},
                                          {"jaccard", "measured", .decimals = 3},
                                          {"uniform", "uniform", .decimals = 3}}},
    [TABLE_HOT_SETS] = {"hot_sets", "Experts pinned by the other traces' counts", .compares = true,
                        .columns = {{"experts", "pinned", .decimals = WHOLE},
                                    {"gigabytes", "GB", .decimals = 3},
                                    {"requests_saved", "requests saved", 3,
                                     "in generation, where each request is a read"},
                                    {"sweep_saved", "sweep's reads saved", 3,
                                     "in training, where each expert in use is read once"},
                                    {"uniform", "uniform", .decimals = 3},
                                    {"reads_per_gigabyte", "reads a token for each GB",
                                     .decimals = 3},
                                    {"uniform_reads_per_gigabyte", "uniform", .decimals = 3}}},
    [TABLE_HOT_SETS_EACH] = {"hot_sets_each", "The same for each trace left out", .compares = true,
                             .lengthy = true,
                             .columns = {{"trace", "left out", .decimals = TEXT},
                                         {"experts", "pinned", .decimals = WHOLE},
                                         {"requests_saved", "requests saved", .decimals = 3},
                                         {"sweep_saved", "sweep's reads saved", .decimals = 3},
                                         {"uniform", "uniform", .decimals = 3}}},
    [TABLE_SHIFT] = {"shift", "How far the routing of one text moved", .compares = true,
                     .columns = {{"a", "before", .decimals = TEXT},
                                 {"b", "after", .decimals = TEXT},
                                 {"layer", "layer", .decimals = WHOLE},
                                 {"jaccard", "jaccard", 3, "of a token's experts before and after"},
                                 {"uniform_jaccard", "uniform", .decimals = 3},
                                 {"tokens_changed", "tokens changed", .decimals = 3},
                                 {"uniform_tokens_changed", "uniform", .decimals = 3},
                                 {"experts_changed", "experts changed", .decimals = 3},
                                 {"weight_moved", "weight moved", .decimals = 3},
                                 {"uniform_changed", "uniform", .decimals = 3}}},
};

double round_to(double value, int decimals)
{
    if (!(fabs(value) < 1e15))
        return value;
    char digits[48];
    snprintf(digits, sizeof digits, "%.*f", decimals, value);
    return strtod(digits, NULL);
}

static void set_number(json_t *row, const struct statistics_column *column, bool rounded,
                       double value)
{
    if (value == ABSENT)
        return;
    if (column->decimals == WHOLE)
        field_set_size(row, column->key, (size_t)value);
    else
        field_set_real(row, column->key, rounded ? round_to(value, column->decimals) : value);
}

json_t *table_add(json_t *section, enum table_id id, const char *const *texts,
                  const double *numbers)
{
    const struct statistics_table *table = &TABLES[id];
    json_t *row = json_object();
    for (const struct statistics_column *column = table->columns; column->key; column++)
        if (column->decimals <= TEXT)
            json_object_set_new(row, column->key, json_string(*texts++));
        else
            set_number(row, column, table->rounded, *numbers++);
    if (!json_object_get(section, table->name))
        json_object_set_new(section, table->name, json_array());
    json_array_append_new(json_object_get(section, table->name), row);
    return row;
}

const struct statistics_table *table_named(const char *name)
{
    for (size_t i = 0; i < TABLE_COUNT; i++)
        if (text_equal(TABLES[i].name, name))
            return &TABLES[i];
    return NULL;
}
