#include "tracer/routing/analysis/massive_activations.h"

#include "proto/util/alloc.h"
#include "tracer/routing/analysis/table.h"

struct massive_token {
    size_t layers, first_layer, peak_layer;
    double norm, ratio;
};

/* Leaves the value of that rank in its place, with none greater before it. A sort would grow faster
   than the trace. */
static float select_rank(float *values, size_t count, size_t rank)
{
    for (size_t first = 0, end = count; end - first > 1;) {
        const float pivot = values[first + (end - first) / 2];
        size_t below = first, above = end;
        for (size_t at = first; at < above;) {
            const float value = values[at];
            const size_t target = value < pivot ? below++ : value > pivot ? --above : at;
            values[at] = values[target];
            values[target] = value;
            at += value <= pivot;
        }
        if (rank >= below && rank < above)
            break;
        *(rank < below ? &end : &first) = rank < below ? below : above;
    }
    return values[rank];
}

static double median_of(const struct trace *trace, const float *norms)
{
    AUTO_FREE float *known = allocate(trace->tokens, sizeof *known);
    size_t count = 0;
    for (size_t token = 0; token < trace->tokens; token++)
        if (!isnan(norms[trace_place(trace, token)]))
            known[count++] = norms[trace_place(trace, token)];
    if (!count)
        return 0;
    const double upper = select_rank(known, count, count / 2);
    return (select_rank(known, count / 2 + 1, (count - 1) / 2) + upper) / 2;
}

static void note_outliers(const struct trace *trace, const float *norms, size_t layer,
                          double least_ratio, struct massive_token *outliers)
{
    const double median = median_of(trace, norms);
    for (size_t token = 0; token < trace->tokens && median > 0; token++) {
        const double norm = norms[trace_place(trace, token)], ratio = norm / median;
        struct massive_token *outlier = &outliers[token];
        if (!(ratio > least_ratio))
            continue;
        if (outlier->layers++ == 0)
            outlier->first_layer = layer;
        if (ratio > outlier->ratio)
            *outlier =
                (struct massive_token){outlier->layers, outlier->first_layer, layer, norm, ratio};
    }
}

int find_massive_tokens(const struct token_group *group, double ratio, json_t *section)
{
    const struct trace *trace = &group->trace;
    AUTO_FREE struct massive_token *outliers = allocate(trace->tokens, sizeof *outliers);
    for (size_t layer = 0; layer < LAYER_LIMIT; layer++) {
        AUTO_FREE float *norms = NULL;
        TRY(trace_read_norms(trace, layer, &norms));
        if (!norms)
            continue;
        note_outliers(trace, norms, layer, ratio, outliers);
        json_object_set_new(section, TABLES[TABLE_MASSIVE].name, json_array());
    }
    for (size_t token = 0; token < trace->tokens; token++) {
        const struct massive_token *outlier = &outliers[token];
        if (outlier->layers)
            table_add(section, TABLE_MASSIVE, NULL,
                      NUMBERS((double)trace_place(trace, token),
                              group->tokens.ids ? (double)group_id(group, token) : ABSENT,
                              (double)outlier->layers, (double)outlier->first_layer,
                              (double)outlier->peak_layer, outlier->norm, outlier->ratio));
    }
    return STATUS_OK;
}
