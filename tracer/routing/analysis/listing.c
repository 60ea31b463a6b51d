#include "tracer/routing/analysis/listing.h"

#include "proto/model/dtype.h"
#include "proto/util/alloc.h"
#include "proto/util/output.h"
#include "tracer/routing/analysis/token_habits.h"

struct token_listing {
    const struct trace_profile *profile;
    float *trained, *losses; /* either may be NULL */
    bool as_json;
};

/* NULL stands for a value that the trace does not have. */
static void add_cell(const struct token_listing *self, GString *line, size_t column,
                     const char *value)
{
    if (self->as_json)
        g_string_append_printf(line, "%s\"%s\":%s,", column ? "" : "{",
                               TABLES[TABLE_TOKENS].columns[column].key, value ? value : "null");
    else
        g_string_append_printf(line, "%s,", value ? value : "");
}

static char *quoted(const struct token_listing *self, const char *text)
{
    if (!self->as_json)
        return csv_cell(text);
    json_auto_t *string = json_string(text);
    return json_dumps(string, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
}

/* The cells that a token's lines share. */
static void begin_line(const struct token_listing *self, size_t place, size_t layer, GString *line)
{
    const struct traced_tokens *tokens = &self->profile->group.tokens;
    const size_t row = traced_row_of(tokens, place);
    AUTO_FREE char *text = traced_text(tokens, place);
    char *cells[] = {
        quoted(self, profile_name(self->profile)),
        text_printf("%zu", row),
        text_printf("%zu", place - tokens->row_starts[row]),
        tokens->ids ? text_printf("%u", tokens->ids[place]) : NULL,
        tokens->spellings ? quoted(self, text) : NULL,
        self->trained ? text_printf("%s", self->trained[place] > 0 ? "true" : "false") : NULL,
        self->losses && isfinite(self->losses[place]) ? text_printf("%.7g", self->losses[place])
                                                      : NULL,
        text_printf("%zu", layer),
    };
    g_string_truncate(line, 0);
    for (size_t column = 0; column < COUNT_OF(cells); column++) {
        add_cell(self, line, column, cells[column]);
        free(cells[column]);
    }
}

static int list_layer(const struct token_listing *self, size_t layer)
{
    const struct trace *trace = &self->profile->group.trace;
    const bool has_weights = profile_has_weights(self->profile);
    AUTO_RECORD struct routing_record record = {0};
    TRY(trace_read(trace, layer, &record));
    g_autoptr(GString) line = g_string_new(NULL);
    for (size_t at = 0; at < record.tokens * record.top_k && !ferror(stdout); at++) {
        if (at % record.top_k == 0)
            begin_line(self, trace_place(trace, at / record.top_k), layer, line);
        printf(self->as_json ? "%s\"expert\":%u,\"weight\":" : "%s%u,", line->str, record.ids[at]);
        if (has_weights)
            printf("%.5g", f16_to_float(record.weights[at]));
        fputs(!self->as_json ? "\n" : has_weights ? "}\n" : "null}\n", stdout);
    }
    return output_flush();
}

int list_tokens(const struct study *study, const bool *layers, enum table_style style)
{
    if (style != STYLE_JSON)
        print_header(&TABLES[TABLE_TOKENS], STYLE_CSV);
    for (size_t i = 0; i < study->count; i++) {
        const struct trace *trace = &study->profiles[i].group.trace;
        AUTO_FREE float *trained = NULL, *losses = NULL;
        TRY(trace_read_values(trace, "trained", &trained));
        TRY(trace_read_values(trace, "loss", &losses));
        const struct token_listing self = {&study->profiles[i], trained, losses,
                                           style == STYLE_JSON};
        for (size_t layer = 0; layer < LAYER_LIMIT; layer++)
            if (layers[layer] && trace->places[layer].tokens)
                TRY(list_layer(&self, layer));
    }
    return STATUS_OK;
}

static int list_favourites(const struct trace_profile *profile, size_t layer, size_t top,
                           enum table_style style)
{
    AUTO_RECORD struct routing_record record = {0};
    TRY(trace_read(&profile->group.trace, layer, &record));
    json_auto_t *section = json_object();
    add_favourites(&profile->group, &record, top, section);
    print_rows(section, &TABLES[TABLE_EXPERT_TOKENS], style);
    return output_flush();
}

int list_expert_tokens(const struct study *study, const bool *layers, size_t top,
                       enum table_style style)
{
    for (size_t i = 0; i < study->count; i++)
        if (!study->profiles[i].group.tokens.ids)
            return REFUSE("%s has no token ids; take a trace that keeps its text",
                          study->profiles[i].group.trace.folder);
    print_header(&TABLES[TABLE_EXPERT_TOKENS], style);
    for (size_t i = 0; i < study->count; i++)
        for (size_t layer = 0; layer < LAYER_LIMIT; layer++)
            if (layers[layer] && study->profiles[i].group.trace.places[layer].tokens)
                TRY(list_favourites(&study->profiles[i], layer, top, style));
    return STATUS_OK;
}
