#include "reader/dataset/rows/extras.h"

#include "reader/dataset/rows/spellings.h"

enum { SAMPLE_BYTES = 40 };

static bool is_list(const json_t *value)
{
    return json_is_array(value) || span_starts(value_text(value), "[");
}

static int read_mask(struct row *row, json_t *members, const char *key)
{
    json_t *mask = NULL;
    TRY(members_take_list(&row->reading, members, key, &mask));
    if (json_array_size(mask) != row->chat.count)
        return REFUSE("field '%s' has %zu entries for %zu messages; give one for each", key,
                      json_array_size(mask), row->chat.count);
    for (size_t i = 0; i < row->chat.count; i++)
        if (message_apply_flag(&row->chat.messages[i], key, json_array_get(mask, i)) != STATUS_OK)
            return REFUSE("message %zu: %s", i + 1, error_message());
    return STATUS_OK;
}

static int read_masks(struct row *row, json_t *members)
{
    const char *key = NULL;
    json_t *value = NULL;
    void *next = NULL;
    json_object_foreach_safe (members, next, key, value) {
        if (!is_list(value) || value_is_empty(value) ||
            (meaning_of(key) != MEANS_TRAINED && meaning_of(key) != MEANS_MASKED))
            continue;
        AUTO_FREE char *name = text_printf("%s", key);
        TRY(read_mask(row, members, name));
    }
    return STATUS_OK;
}

/* Under other names, a row's reasoning may as well be a switch or a judge's. */
static int read_reasoning(struct row *row, json_t *members)
{
    struct message *last = &row->chat.messages[row->chat.count - 1];
    struct text_span reasoning;
    TRY(members_take_text(&row->reading, members, "reasoning_content", &reasoning));
    if (span_is_blank(reasoning))
        return STATUS_OK;
    if (last->role != ROLE_ASSISTANT || last->reasoning.length > 0)
        return REFUSE("field 'reasoning_content' has no last answer without reasoning to go with; "
                      "move it into its message");
    last->reasoning = reasoning;
    row->chat.is_pair = false;
    return STATUS_OK;
}

/* Pairs of a prompt and its answer, which are trained unless the last answer is judged. */
static int read_history(struct row *row, json_t *members)
{
    json_t *pairs = NULL;
    TRY(members_take_list(&row->reading, members, "history", &pairs));
    size_t at = row->chat.messages[0].role == ROLE_SYSTEM;
    for (size_t i = 0; i < json_array_size(pairs); i++) {
        const json_t *pair = json_array_get(pairs, i);
        if (json_array_size(pair) != 2 || !value_is_text(json_array_get(pair, 0)) ||
            !value_is_text(json_array_get(pair, 1)))
            return REFUSE("field 'history': entry %zu is not [prompt, answer]; mend it, or write "
                          "the row as 'messages'",
                          i + 1);
        conversation_insert_text(&row->chat, at++, ROLE_USER, value_text(json_array_get(pair, 0)));
        conversation_insert_text(&row->chat, at++, ROLE_ASSISTANT,
                                 value_text(json_array_get(pair, 1)));
        row->chat.messages[at - 1].trained = row->side == SIDE_NONE;
        row->chat.is_pair = false;
    }
    return STATUS_OK;
}

/* Beside a system message, it stays among the members, to be settled with the rest. */
static int read_system(struct row *row, json_t *members)
{
    AUTO_FREE char *key = members_find(members, MEANS_SYSTEM);
    if (!key || row->chat.messages[0].role == ROLE_SYSTEM)
        return STATUS_OK;
    struct text_span system;
    TRY(members_take_text(&row->reading, members, key, &system));
    conversation_insert_text(&row->chat, 0, ROLE_SYSTEM, system);
    return STATUS_OK;
}

int extras_complete_chat(struct row *row, json_t *members)
{
    TRY(read_masks(row, members));
    TRY(read_reasoning(row, members));
    TRY(read_history(row, members));
    TRY(read_system(row, members));
    AUTO_FREE char *key = members_find(members, MEANS_TOOLS);
    json_t *tools = NULL;
    const bool is_spelled = key && value_is_text(json_object_get(members, key));
    if (key)
        TRY(members_take_list(&row->reading, members, key, &tools));
    row->chat.has_exact_tools = is_spelled;
    return conversation_set_tools(&row->chat, &row->reading, tools);
}

/* Many datasets repeat the first prompt or the last answer in a column of its own. */
static bool is_repeated(const struct row *row, const json_t *value)
{
    const struct text_span text = span_trim(value_text(value));
    if (text.length == 0)
        return value_is_text(value);
    if (row->kind == ROW_TEXT)
        return span_equal(text, span_trim(row->text));
    for (size_t i = 0; i < row->chat.count; i++) {
        const struct message *message = &row->chat.messages[i];
        if (span_equal(text, span_trim(message->reasoning)) ||
            span_equal(text, span_trim(message->with_markup)) ||
            (message->part_count == 1 && span_equal(text, span_trim(message->parts[0]))))
            return true;
    }
    return false;
}

/* Alpaca and its kin also give each row as one text. */
static bool restates_chat(const struct row *row, const char *key, const json_t *value)
{
    for (size_t i = 0; text_equal(key, "text") && i < row->chat.count; i++) {
        const struct message *message = &row->chat.messages[i];
        if (message->role != ROLE_USER || message->part_count == 0)
            continue;
        const struct text_span text = value_text(value),
                               start = span_trim(span_line(span_trim(message->parts[0])));
        return memmem(text.data, text.length, start.data, start.length) != NULL;
    }
    return false;
}

/* The usual remedy takes the row for a prompt and its answer already. */
static int refuse_beside_text(const char *key)
{
    return REFUSE(
        "field '%s' stands beside a plain text; if it answers that, add --columns "
        "'prompt=text,completion=%s'. To train on the text alone, add --ignore-fields '%s'",
        key, key, key);
}

static void add_metadata(struct reading *reading, const char *key, const json_t *value)
{
    g_autoptr(GString) written = g_string_new(NULL);
    value_write(value, VALUE_COMPACT, written);
    const struct text_span whole = string_span(written);
    const size_t length = span_head_length(whole, SAMPLE_BYTES);
    if (!reading->metadata)
        reading->metadata = json_object();
    json_object_set_new(
        reading->metadata, key,
        json_sprintf("%.*s%s", (int)length, whole.data, length < whole.length ? "..." : ""));
}

/* A label of 0 or 1 may as well number a class. */
static bool take_verdict(struct row *row, enum meaning meaning, const json_t *value)
{
    bool is_set = false;
    if (!value_flag(value, &is_set))
        return false;
    const bool judges = meaning == MEANS_GOOD && row->kind != ROW_TEXT && value_is_truth(value);
    if (!judges && meaning != MEANS_TRAINED && meaning != MEANS_MASKED)
        return false;
    row->is_unwanted |= is_set == (meaning == MEANS_MASKED);
    return true;
}

/* Under other names, such as `loss`, a number may as well be a measurement. */
static int take_weight(struct row *row, const char *key, const json_t *value)
{
    double weight = 0;
    if (!value_real(value, &weight) || !(weight >= 1.0 / WEIGHT_LIMIT && weight <= WEIGHT_LIMIT))
        return REFUSE("field '%s' must be 0, or a number such as 0.5 from %g to %d; mend it, or "
                      "to train without it, add --ignore-fields '%s'",
                      key, 1.0 / WEIGHT_LIMIT, WEIGHT_LIMIT, key);
    if (row->weight > 0)
        return REFUSE("field '%s' is the row's second weight; add --ignore-fields '%s'", key, key);
    row->weight = (float)weight;
    return STATUS_OK;
}

int extras_finish(struct row *row, json_t *members)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (members, key, value) {
        if (value_is_empty(value))
            continue;
        const enum meaning meaning = meaning_of(key);
        if (take_verdict(row, meaning, value) ||
            (text_equal(key, "tool_choice") && text_equal(json_string_value(value), "auto")))
            continue;
        if (meaning == MEANS_TRAINED && strstr(key, "weight") && !is_list(value)) {
            TRY(take_weight(row, key, value));
            continue;
        }
        const bool is_in_tokens =
            meaning_is_wording(meaning) &&
            (row->kind == ROW_IDS || is_repeated(row, value) || restates_chat(row, key, value));
        if (meaning != MEANS_METADATA && !is_in_tokens)
            return row->kind == ROW_TEXT && (meaning == MEANS_GOOD || meaning == MEANS_ANSWER)
                       ? refuse_beside_text(key)
                       : meaning_refuse(key);
        add_metadata(&row->reading, key, value);
    }
    return STATUS_OK;
}
