#include "tracer/report/passages.h"

#include "proto/model/dtype.h"
#include "proto/util/alloc.h"
#include "tracer/routing/analysis/token_habits.h"

enum {
    PASSAGE_LIMIT = 6,
    TOKEN_LIMIT = 600,
    /* For all the passages together. */
    REQUEST_BUDGET = 360000,
    FAVOURITE_BUDGET_BYTES = 2500000,
};

struct passage_room {
    size_t tokens, top, favourite_bytes;
};

/* A character goes to the token that completes it. */
static json_t *spell_tokens(const struct token_group *group, size_t count)
{
    json_t *texts = json_array();
    g_autoptr(GString) waiting = g_string_new(NULL);
    for (size_t token = 0; token < count; token++) {
        traced_bytes(&group->tokens, trace_place(&group->trace, token), waiting);
        const char *end = waiting->str + waiting->len;
        const char *last = g_utf8_find_prev_char(waiting->str, end);
        const bool is_open =
            last && *last && g_utf8_get_char_validated(last, end - last) == (gunichar)-2;
        const size_t whole = (size_t)((is_open ? last : end) - waiting->str);
        AUTO_FREE char *text = traced_readable(waiting->str, whole);
        json_array_append_new(texts, json_string(text));
        g_string_erase(waiting, 0, (gssize)whole);
    }
    return texts;
}

static json_t *list_favourites(const struct token_group *group, const struct routing_record *record,
                               size_t top)
{
    AUTO_FREE struct ranked *favourites = find_favourites(group, record, top);
    json_t *experts = json_array();
    for (size_t i = 0; i < group->trace.experts * top; i++) {
        if (i % top == 0)
            json_array_append_new(experts, json_array());
        if (favourites[i].score == 0)
            continue;
        const size_t place = trace_place(&group->trace, favourites[i].item);
        AUTO_FREE char *text = traced_text(&group->tokens, place),
                       *context = traced_context(&group->tokens, place);
        json_array_append_new(json_array_get(experts, i / top),
                              json_pack("[s, I, I, s]", text, (json_int_t)favourites[i].score,
                                        (json_int_t)favourites[i].detail, context));
    }
    return experts;
}

/* As the page has it, where a '<' takes six. */
static int count_bytes(const char *json, size_t bytes, void *total)
{
    for (size_t i = 0; i < bytes; i++)
        *(size_t *)total += json[i] == '<' ? 6 : 1;
    return 0;
}

static json_t *describe_layer(const struct routing_record *record, size_t tokens)
{
    json_t *experts = json_array(), *weights = json_array();
    for (size_t first = 0; first < size_min(tokens, record->tokens) * record->top_k;
         first += record->top_k) {
        double sum = 0;
        for (size_t at = first; at < first + record->top_k; at++)
            sum += f16_to_float(record->weights[at]);
        for (size_t at = first; at < first + record->top_k; at++) {
            const double share = sum > 0 ? f16_to_float(record->weights[at]) / sum : 0;
            json_array_append_new(experts, json_integer(record->ids[at]));
            json_array_append_new(weights, json_integer(lround(1000 * share)));
        }
    }
    return json_pack("{s:I, s:I, s:o, s:o}", "layer", (json_int_t)record->layer, "top_k",
                     (json_int_t)record->top_k, "experts", experts, "weights", weights);
}

/* Each layer adds its part of the room, so those that have favourites are spread evenly. */
static int add_layers(const struct token_group *group, struct passage_room room, json_t *layers)
{
    size_t earned = 0, spent = 0, last_cost = 0;
    for (size_t layer = 0; layer < LAYER_LIMIT; layer++) {
        if (!group->trace.places[layer].tokens)
            continue;
        AUTO_RECORD struct routing_record record = {0};
        TRY(trace_read(&group->trace, layer, &record));
        json_t *entry = describe_layer(&record, room.tokens);
        json_array_append_new(layers, entry);
        earned += room.favourite_bytes / group->trace.layer_count;
        if (spent + last_cost > earned)
            continue;
        json_auto_t *favourites = list_favourites(group, &record, room.top);
        last_cost = 0;
        json_dump_callback(favourites, count_bytes, &last_cost, JSON_COMPACT);
        if (spent + last_cost > earned)
            continue;
        spent += last_cost;
        json_object_set(entry, "favourites", favourites);
    }
    return STATUS_OK;
}

static int add_passage(const struct token_group *group, size_t passages, size_t top, json_t *all)
{
    const struct trace *trace = &group->trace;
    const size_t affordable = REQUEST_BUDGET / passages / trace->layer_count / trace->top_k;
    const struct passage_room room = {size_min(size_min(trace->tokens, TOKEN_LIMIT), affordable),
                                      top, FAVOURITE_BUDGET_BYTES / passages};
    json_t *ends = json_array(), *layers = json_array();
    for (const size_t *end = group->run_ends; *end < room.tokens; end++)
        json_array_append_new(ends, json_integer((json_int_t)*end));
    json_array_append_new(all, json_pack("{s:s, s:o, s:o, s:o}", "name", trace->name, "tokens",
                                         spell_tokens(group, room.tokens), "ends", ends, "layers",
                                         layers));
    return add_layers(group, room, layers);
}

int passages_add(const struct study *study, size_t top, json_t *tables)
{
    const struct token_group *spelled[PASSAGE_LIMIT];
    size_t count = 0;
    for (size_t i = 0; i < study->count && count < PASSAGE_LIMIT; i++)
        if (study->profiles[i].group.tokens.spellings)
            spelled[count++] = &study->profiles[i].group;
    json_t *passages = json_array();
    json_object_set_new(tables, "passages", passages);
    for (size_t i = 0; i < count; i++)
        TRY(add_passage(spelled[i], count, top, passages));
    return STATUS_OK;
}
