#include "proto/cli/command.h"
#include "proto/model/shape.h"
#include "proto/util/alloc.h"
#include "proto/util/cursor.h"
#include "proto/util/fields.h"
#include "proto/util/progress.h"
#include "tracer/compare/agreement.h"

#include <math.h>
#include <stdio.h>

// clang-format off
#define COMPARE_FLAGS(FLAG) \
    FLAG(REAL, min_cosine, "X", "the least cosine at which a layer agrees", .fallback = "0.999", \
         .most = 1) \
    FLAG(REAL, max_error, "X", "the largest relative L2 error at which a layer agrees", \
         .fallback = "0.05") \
    FLAG(TEXT, layers, "LIST", \
         "only these layers, such as 0,3,12-13 (default: every layer that either has)") \
    FLAG(SWITCH, json, "print a line of JSON for each layer")
// clang-format on

DECLARE_FLAGS(compare_flags, COMPARE_FLAGS)

static const struct command_spec COMMAND = {
    "lazylora compare",
    "Compares a file of 'lazylora dump' with another engine's hidden states, layer by layer: "
    "a safetensors file with hidden.N, or a folder of kimi-k3-in-c's h_layer_NNN.bin.",
    "lazylora compare ours.safetensors theirs/", "OURS THEIRS...", .flags = compare_flags_table};

static double figure(const json_t *measures, const char *key)
{
    return json_is_number(json_object_get(measures, key)) ? field_real(measures, key) : NAN;
}

/* A layer that was not compared must not count as one that agrees. */
static int choose_layers(const struct hidden_dump *ours, const struct hidden_dump *theirs,
                         const char *list, bool *chosen)
{
    if (list && !choose_ranges(list, LAYER_LIMIT, chosen))
        return REFUSE("--layers takes a list of layers such as 0,3,12-13, not '%s'", list);
    size_t common = 0, unmatched = 0, first_unmatched = 0;
    for (size_t layer = LAYER_LIMIT; layer-- > 0;) {
        const bool in_ours = dump_has_layer(ours, layer), in_theirs = dump_has_layer(theirs, layer);
        chosen[layer] |= !list && (in_ours || in_theirs);
        common += in_ours && in_theirs;
        if (chosen[layer] && !(in_ours && in_theirs)) {
            unmatched++;
            first_unmatched = layer;
        }
    }
    if (!common)
        return REFUSE("%s and %s have no layer in common; each needs tensors named hidden.N, or "
                      "files named h_layer_NNN.bin",
                      ours->path, theirs->path);
    if (unmatched)
        return REFUSE("%s has no layer %zu, and %zu in all cannot be compared; dump every layer, "
                      "or name those to compare with --layers",
                      dump_has_layer(ours, first_unmatched) ? theirs->path : ours->path,
                      first_unmatched, unmatched);
    return STATUS_OK;
}

static int measure_layers(const struct hidden_dump *ours, const struct hidden_dump *theirs,
                          const bool *chosen, json_t *layers)
{
    size_t count = 0;
    for (size_t layer = 0; layer < LAYER_LIMIT; layer++)
        count += chosen[layer];
    struct progress progress = progress_start("compare");
    for (size_t layer = 0; layer < LAYER_LIMIT; layer++) {
        if (!chosen[layer])
            continue;
        progress_update(&progress, (double)json_array_size(layers) / (double)count, NULL);
        json_t *measures = NULL;
        const int status = agreement_of_layer(ours, theirs, layer, &measures);
        progress_clear(&progress);
        TRY(status);
        json_array_append_new(layers, measures);
    }
    return STATUS_OK;
}

static void print_layer(const json_t *measures, bool as_json)
{
    AUTO_FREE char *json = json_dumps(measures, JSON_COMPACT | JSON_REAL_PRECISION(15));
    if (as_json)
        puts(json);
    else
        printf("%5zu  %12.9f  %12.9f  %10.3e  %10.3e  %12.6g  %12.6g%s\n",
               field_size(measures, "layer"), figure(measures, "cosine"),
               figure(measures, "worst_token_cosine"), figure(measures, "largest_difference"),
               figure(measures, "relative_error"), figure(measures, "our_spread"),
               figure(measures, "their_spread"), field_true(measures, "agrees") ? "" : "  DIFFERS");
}

static int report(const json_t *layers, const struct compare_flags *flags)
{
    const bool as_json = flags->json;
    if (!as_json)
        printf("%5s  %12s  %12s  %10s  %10s  %12s  %12s\n", "layer", "cosine", "worst token",
               "max diff", "rel error", "our spread", "their spread");
    const json_t *first_apart = NULL;
    for (size_t i = 0; i < json_array_size(layers); i++) {
        json_t *measures = json_array_get(layers, i);
        const bool agrees = figure(measures, "cosine") >= flags->min_cosine &&
                            figure(measures, "relative_error") <= flags->max_error;
        json_object_set_new(measures, "agrees", json_boolean(agrees));
        first_apart = first_apart || agrees ? first_apart : measures;
        print_layer(measures, as_json);
    }
    if (first_apart)
        return FAIL("the engines part at layer %zu", field_size(first_apart, "layer"));
    if (!as_json)
        printf("All %zu layers%s agree.\n", json_array_size(layers),
               flags->layers ? " of --layers" : "");
    return STATUS_OK;
}

static int run(const struct compare_flags *flags)
{
    json_auto_t *layers = json_array();
    if (flags->operands.count != 2)
        return REFUSE("name two dumps, ours and then theirs; see 'lazylora compare --help'");
    __attribute__((cleanup(dump_close))) struct hidden_dump ours = {.fd = -1}, theirs = {.fd = -1};
    TRY(dump_open(flags->operands.at[0], &ours));
    TRY(dump_open(flags->operands.at[1], &theirs));
    bool chosen[LAYER_LIMIT] = {0};
    TRY(choose_layers(&ours, &theirs, flags->layers, chosen));
    TRY(measure_layers(&ours, &theirs, chosen, layers));
    return report(layers, flags);
}

COMMAND_MAIN(COMMAND, compare_flags, run)
