#include "reader/dataset/rows/row.h"

#include "reader/dataset/rows/columns.h"
#include "reader/dataset/rows/extras.h"
#include "reader/dataset/rows/markup.h"
#include "reader/dataset/rows/padding.h"

#include <math.h>

enum { NAMES_SHOWN_BYTES = 300 };

struct row_shape {
    const char *key;
    const char *answer; /* if it needs one, the usual name of that */
    enum row_kind kind;
    int (*read)(struct row *row, json_t *members, const char *key, const char *answer_key);
};

static const char *const ANSWERS[] = {"completion", "output", "response", "answer"};

static int read_id(const json_t *list, size_t index, const char *field, int32_t *id)
{
    double number = 0;
    const bool is_number = value_number(json_array_get(list, index), &number);
    const bool masks = number == LABEL_MASKED && text_equal(field, "labels");
    if (!is_number || number != floor(number) || number > INT32_MAX || (number < 0 && !masks))
        return REFUSE("field '%s': entry %zu is not a token id; mend it", field, index + 1);
    *id = (int32_t)number;
    return STATUS_OK;
}

/* Rows are never padded here, so a mask can be honoured only where it changes nothing. */
static int check_attention_mask(const json_t *mask, const struct token_list *ids)
{
    bool in_padding = false;
    for (size_t i = 0; i < size_min(json_array_size(mask), ids->length); i++) {
        double attended = 0;
        value_number(json_array_get(mask, i), &attended);
        in_padding = in_padding || (attended == 0 && !json_is_true(json_array_get(mask, i)));
        if (in_padding && ids->labels[i] != LABEL_MASKED)
            return REFUSE("field 'attention_mask' marks padding that would be trained or attended "
                          "to; tokenize without padding");
    }
    return STATUS_OK;
}

/* TRL's masks, with a 1 for each token that is trained. */
static int apply_loss_mask(struct row *row, json_t *members, const char *key)
{
    json_t *mask = NULL;
    TRY(members_take_list(&row->reading, members, key, &mask));
    if (mask && json_array_size(mask) != row->ids.length)
        return REFUSE("field '%s' has %zu entries for %zu input_ids; give one for each", key,
                      json_array_size(mask), row->ids.length);
    for (size_t i = 0; i < json_array_size(mask); i++) {
        const json_t *entry = json_array_get(mask, i);
        double trained = json_is_true(entry);
        if (!json_is_boolean(entry) &&
            (!value_number(entry, &trained) || (trained != 0 && trained != 1)))
            return REFUSE("field '%s': entry %zu is neither 0 nor 1; mend it", key, i + 1);
        if (trained == 0)
            row->ids.labels[i] = LABEL_MASKED;
    }
    return STATUS_OK;
}

/* Labels may be other tokens than their ids, but not the next id in every place. */
static int check_unshifted(const struct token_list *row)
{
    bool differs = false;
    for (size_t i = 0; i + 1 < row->length; i++) {
        if (row->labels[i] == LABEL_MASKED)
            continue;
        if (row->labels[i] != row->ids[i + 1])
            return STATUS_OK;
        differs |= row->labels[i] != row->ids[i];
    }
    if (!differs)
        return STATUS_OK;
    return REFUSE("field 'labels' is already shifted, and training would shift it again; move each "
                  "label one place on, as jq -c '.labels = [-100] + .labels[:-1]' does");
}

static int read_ids(struct row *row, json_t *members, const char *key, const char *answer_key)
{
    (void)answer_key;
    json_t *ids = NULL, *labels = NULL, *mask = NULL;
    TRY(members_take_list(&row->reading, members, key, &ids));
    TRY(members_take_list(&row->reading, members, "labels", &labels));
    TRY(members_take_list(&row->reading, members, "attention_mask", &mask));
    const size_t length = json_array_size(ids);
    if (length == 0)
        return REFUSE("field 'input_ids' is empty; remove the row");
    if (labels && json_array_size(labels) != length)
        return REFUSE("field 'labels' has %zu entries for %zu input_ids; give one for each, "
                      "unshifted, with -100 where there is no loss",
                      json_array_size(labels), length);
    for (size_t i = 0; i < length; i++) {
        int32_t id = 0;
        TRY(read_id(ids, i, key, &id));
        token_list_add(&row->ids, id);
        if (labels)
            TRY(read_id(labels, i, "labels", &row->ids.labels[i]));
    }
    if (!labels)
        token_list_train_from(&row->ids, 1);
    if (!labels && !value_is_empty(json_object_get(members, "loss_mask")))
        return REFUSE(
            "field 'loss_mask' is shifted by some tools and not by others; give 'labels', "
            "or if it is not shifted, name it 'completion_mask'");
    TRY(check_unshifted(&row->ids));
    TRY(apply_loss_mask(row, members, "completion_mask"));
    TRY(apply_loss_mask(row, members, "assistant_masks"));
    return check_attention_mask(mask, &row->ids);
}

static int read_text(struct row *row, json_t *members, const char *key, const char *answer_key)
{
    (void)answer_key;
    return members_take_text(&row->reading, members, key, &row->text);
}

/* A blank line joins the row's input and its context to the prompt. */
static int add_prompt(struct row *row, json_t *members, struct text_span prompt)
{
    static const char *const ADDED[] = {"input", "context"};
    g_autoptr(GString) user = string_from(prompt);
    for (size_t i = 0; i < COUNT_OF(ADDED); i++) {
        struct text_span more;
        TRY(members_take_text(&row->reading, members, ADDED[i], &more));
        g_string_append(user, span_is_blank(more) || user->len == 0 ? "" : "\n\n");
        string_add(user, span_trim(more));
    }
    conversation_add_text(&row->chat, ROLE_USER,
                          reading_keep_text(&row->reading, string_span(user)));
    return STATUS_OK;
}

static int read_instruction(struct row *row, json_t *members, const char *key,
                            const char *answer_key)
{
    struct text_span instruction, answer;
    TRY(members_take_text(&row->reading, members, key, &instruction));
    TRY(add_prompt(row, members, span_trim(instruction)));
    if (answer_key) {
        TRY(members_take_text(&row->reading, members, answer_key, &answer));
        conversation_add_text(&row->chat, ROLE_ASSISTANT, span_trim(answer));
    }
    return STATUS_OK;
}

bool row_is_message(const json_t *value)
{
    return json_object_get(value, "role") || json_object_get(value, "from");
}

bool row_spells_messages(const json_t *value)
{
    const struct text_span text = span_trim(value_text(value));
    return span_starts(text, "[") && span_starts(span_trim(span_after(text, 1)), "{") &&
           memmem(text.data, text.length, "role", strlen("role")) &&
           memmem(text.data, text.length, "content", strlen("content"));
}

/* One turn of text, or a list of messages. */
static int read_side(struct row *row, json_t *members, const char *key, enum chat_role role,
                     bool is_spelled)
{
    json_t *given = json_object_get(members, key);
    if (row_is_message(given))
        json_object_set_new(members, key, given = json_pack("[O]", given));
    if (is_spelled || json_is_array(given)) {
        const size_t first = row->chat.count;
        json_t *list = NULL;
        TRY(members_take_list(&row->reading, members, key, &list));
        TRY(conversation_add_list(&row->chat, &row->reading, list, key, role == ROLE_ASSISTANT));
        row->chat.is_pair = false;
        if (first > 0 && row->chat.messages[first - 1].role == ROLE_USER &&
            row->chat.messages[first].role < ROLE_ASSISTANT)
            return REFUSE("field '%s' starts with a prompt of its own; if it is the whole chat, "
                          "name it as that with --columns messages=NAME",
                          key);
        return STATUS_OK;
    }
    struct text_span text;
    TRY(members_take_text(&row->reading, members, key, &text));
    if (role == ROLE_USER)
        return add_prompt(row, members, text);
    conversation_add_text(&row->chat, role, text);
    return STATUS_OK;
}

static void train_last_answer(struct conversation *chat)
{
    bool is_earlier = false;
    for (size_t i = chat->count; i-- > 0;) {
        is_earlier |= chat->messages[i].role == ROLE_USER;
        chat->messages[i].trained &= !is_earlier;
    }
}

/* If the messages end before the answer, a completion is that answer, and alone is trained. */
static int read_messages(struct row *row, json_t *members, const char *key, const char *answer_key)
{
    (void)answer_key;
    struct conversation *chat = &row->chat;
    json_t *list = NULL;
    TRY(members_take_list(&row->reading, members, key, &list));
    TRY(conversation_add_list(chat, &row->reading, list, key, true));
    const json_t *completion = json_object_get(members, "completion");
    if (value_is_empty(completion) || chat->messages[chat->count - 1].role == ROLE_ASSISTANT) {
        if (row->side != SIDE_NONE)
            train_last_answer(chat);
        return STATUS_OK;
    }
    for (size_t i = 0; i < chat->count; i++)
        chat->messages[i].trained = false;
    return read_side(row, members, "completion", ROLE_ASSISTANT, row_spells_messages(completion));
}

static int read_pair(struct row *row, json_t *members, const char *key, const char *answer_key)
{
    /* One side alone may well be text about messages. */
    const bool is_spelled = answer_key && row_spells_messages(json_object_get(members, key)) &&
                            row_spells_messages(json_object_get(members, answer_key));
    row->chat.is_pair = true;
    TRY(read_side(row, members, key, ROLE_USER, is_spelled));
    return answer_key ? read_side(row, members, answer_key, ROLE_ASSISTANT, is_spelled) : STATUS_OK;
}

/* In order of precedence. */
static const struct row_shape SHAPES[] = {
    {"input_ids", NULL, ROW_IDS, read_ids},
    {"messages", NULL, ROW_CHAT, read_messages},
    {"conversations", NULL, ROW_CHAT, read_messages},
    {"instruction", "output", ROW_CHAT, read_instruction},
    {"prompt", "completion", ROW_CHAT, read_pair},
    {"question", "answer", ROW_CHAT, read_pair},
    {"text", NULL, ROW_TEXT, read_text},
    {"query", "response", ROW_CHAT, read_pair},
    {"input", "output", ROW_CHAT, read_pair},
};

/* One that --columns names comes first, then the shape's own, and then any that has content. */
static const char *answer_key_of(const struct row_shape *shape, const json_t *members,
                                 const json_t *columns)
{
    const char *best = NULL;
    int best_rank = 0;
    for (size_t i = 0; shape->answer && i < COUNT_OF(ANSWERS); i++) {
        const json_t *value = json_object_get(members, ANSWERS[i]);
        const int rank = 1 + text_equal(ANSWERS[i], shape->answer) + 2 * !value_is_empty(value) +
                         4 * (json_object_get(columns, ANSWERS[i]) != NULL);
        if (value && rank > best_rank) {
            best = ANSWERS[i];
            best_rank = rank;
        }
    }
    return best;
}

/* A shape that --columns names comes first. Files merged from several shapes leave the other
   shapes' fields null or empty, so a field with content comes before one without. */
static const struct row_shape *shape_of(const json_t *members, const json_t *columns)
{
    const struct row_shape *best = NULL;
    int best_rank = 0;
    for (const struct row_shape *shape = SHAPES; shape < SHAPES + COUNT_OF(SHAPES); shape++) {
        const json_t *value = json_object_get(members, shape->key);
        if (!value)
            continue;
        const bool has_content =
            !value_is_empty(value) ||
            (shape->answer && !value_is_empty(json_object_get(members, shape->answer)));
        /* An input is a shape only where there is no other for it to be a part of. */
        const bool is_input = text_equal(shape->key, "input");
        const bool is_named = json_object_get(columns, shape->key) && !is_input;
        const bool is_part = is_input && best && best->read == read_instruction;
        const int rank = is_part ? 0 : is_named ? 3 : has_content ? 2 : 1;
        if (rank > best_rank) {
            best = shape;
            best_rank = rank;
        }
    }
    return best;
}

bool row_has_prompt(const json_t *members)
{
    for (const struct row_shape *shape = SHAPES; shape < SHAPES + COUNT_OF(SHAPES); shape++)
        if (shape->kind == ROW_CHAT && !value_is_empty(json_object_get(members, shape->key)))
            return true;
    return false;
}

bool row_has_shape(const json_t *members, bool answer_optional)
{
    if (json_object_get(members, "chosen") && json_object_get(members, "rejected"))
        return true;
    for (const struct row_shape *shape = SHAPES; shape < SHAPES + COUNT_OF(SHAPES); shape++)
        if (json_object_get(members, shape->key) &&
            (answer_optional || !shape->answer || answer_key_of(shape, members, NULL)))
            return true;
    return false;
}

int row_refuse_shape(const json_t *members, const char *noun)
{
    g_autoptr(GString) names = g_string_new(NULL);
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach ((json_t *)members, key, value) {
        if (json_object_size(members) > 3 && row_is_message(json_array_get(value, 0)))
            return REFUSE("the %s are of no known shape; if '%s' is the chat, add --columns "
                          "messages=%s",
                          noun, key, key);
        if (json_object_size(members) <= 3 && json_is_object(json_array_get(value, 0)))
            return REFUSE("the %s are of no known shape; if '%s' holds the rows, take them out "
                          "with jq -c '.[\"%s\"][]', and if it is a chat, add --columns "
                          "messages=%s",
                          noun, key, key, key);
        g_string_append(names, names->len > 0 ? ", " : "");
        g_string_append(names, key);
    }
    const struct text_span all = names->len ? string_span(names) : span_of("none");
    return REFUSE("the %s (%.*s) are of no known shape; say which to use, as in --columns "
                  "prompt=NAME,completion=NAME or --columns text=NAME",
                  noun, (int)span_head_length(all, NAMES_SHOWN_BYTES), all.data);
}

static int check_not_empty(const struct conversation *chat)
{
    for (size_t number = 0; number < chat->count; number++) {
        const struct message *turn = &chat->messages[number];
        size_t content = turn->call_count;
        for (size_t i = 0; i < turn->part_count; i++)
            content += !span_is_blank(turn->parts[i]);
        if (content == 0 && turn->role == ROLE_USER)
            return REFUSE("the prompt in message %zu is empty; fill it in, or remove the row",
                          number + 1);
        if (content == 0 && turn->trained)
            return REFUSE("the answer in message %zu is empty, which would teach the model to say "
                          "nothing; fill it in, or remove the row",
                          number + 1);
    }
    return STATUS_OK;
}

static int read_shape(struct row *row, json_t *members, const struct row_shape *shape,
                      const char *answer_key, const struct row_rules *rules)
{
    row->kind = shape->kind;
    TRY(shape->read(row, members, shape->key, answer_key));
    if (row->kind == ROW_CHAT) {
        TRY(extras_complete_chat(row, members));
        if (!rules->markup_is_text)
            TRY(markup_read(&row->chat, &row->reading));
        conversation_join_calls(&row->chat);
        padding_remove(&row->chat);
        TRY(conversation_match_results(&row->chat));
    }
    if (row->kind == ROW_TEXT && !rules->markup_is_text)
        TRY(markup_check_not_templated(row->text));
    TRY(extras_finish(row, members));
    return rules->answer_optional || row->is_unwanted ? STATUS_OK : check_not_empty(&row->chat);
}

static bool takes_chosen(const json_t *columns)
{
    const char *field = NULL;
    json_t *name = NULL;
    json_object_foreach ((json_t *)columns, field, name)
        if (meaning_of(json_string_value(name)) == MEANS_PREFERENCE &&
            meaning_of(field) != MEANS_PREFERENCE)
            return true;
    return false;
}

/* --columns has said which fields are meant, so their rivals are metadata. Under other names, they
   stay that when the row is read again without the flag. */
static void set_rivals_aside(json_t *members, const struct row_shape *shape, const char *answer_key,
                             const json_t *columns)
{
    const bool names_shape = json_object_get(columns, shape->key);
    const bool names_answer =
        answer_key ? json_object_get(columns, answer_key) != NULL : names_shape;
    json_auto_t *before = json_copy(members);
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (before, key, value) {
        const enum meaning meaning = meaning_of(key);
        if (json_object_get(columns, key) || text_equal(key, shape->key) ||
            text_equal(key, answer_key))
            continue;
        if ((names_shape && (meaning == MEANS_PROMPT || text_equal(key, "text"))) ||
            (names_answer && meaning == MEANS_ANSWER) ||
            (names_shape && shape->kind == ROW_TEXT && meaning_is_wording(meaning)) ||
            (meaning == MEANS_PREFERENCE && takes_chosen(columns)))
            columns_set_aside(members, key);
    }
}

static int refuse_incomplete(const struct row *row, const json_t *members,
                             const struct row_shape *shape, const json_t *columns)
{
    TRY(columns_check_present(columns, row->columns_present));
    AUTO_FREE char *preference = members_find(members, MEANS_PREFERENCE);
    if (preference)
        return meaning_refuse(preference);
    if (!shape)
        return row_refuse_shape(members, "fields");
    return REFUSE("the row has '%s', but field '%s' is missing; add it, or name it with "
                  "--columns %s=NAME",
                  shape->key, shape->answer, shape->answer);
}

int row_open(const json_t *object, const struct row_rules *rules, struct row *row, json_t **members)
{
    row->reading.ignored = rules->ignored;
    if (json_is_object(json_array_get(object, 0)))
        object = reading_keep(&row->reading, json_pack("{s:O}", "messages", object));
    TRY(members_open(&row->reading, object, "a row", members));
    row->is_opened = true;
    row->columns_present = columns_present(rules->columns, *members);
    json_t *group = rules->group_key ? json_object_get(*members, rules->group_key) : NULL;
    row->group = group ? reading_keep(&row->reading, json_incref(group)) : NULL;
    row->is_renamed = columns_apply(rules->columns, *members);
    /* A column such as 'label' names a group here, and judges nothing. */
    if (group && !meaning_is_wording(meaning_of(rules->group_key)))
        json_object_del(*members, rules->group_key);
    members_drop_ignored(&row->reading, *members, object);
    return STATUS_OK;
}

int row_read(json_t *members, const struct row_rules *rules, struct row *row)
{
    const json_t *columns = row->is_renamed ? rules->columns : NULL;
    if (rules->only_text) {
        row->kind = ROW_TEXT;
        if (!json_object_get(members, "text"))
            return REFUSE("field 'text' is missing; name another with --columns text=NAME");
        return read_text(row, members, "text", NULL);
    }
    const struct row_shape *shape = shape_of(members, columns);
    const char *answer_key = shape ? answer_key_of(shape, members, columns) : NULL;
    if (!shape || (shape->answer && !answer_key && !rules->answer_optional))
        return refuse_incomplete(row, members, shape, rules->columns);
    if (columns)
        set_rivals_aside(members, shape, answer_key, columns);
    json_auto_t *whole = rules->keep_json ? json_copy(members) : NULL;
    TRY(read_shape(row, members, shape, answer_key, rules));
    if (whole)
        value_write(whole, VALUE_COMPACT, row->json = g_string_new(NULL));
    return STATUS_OK;
}

void row_free(struct row *row)
{
    if (row->rejected)
        row_free(row->rejected);
    free(row->rejected);
    token_list_free(&row->ids);
    conversation_free(&row->chat);
    string_free(row->json);
    reading_free(&row->reading);
}
