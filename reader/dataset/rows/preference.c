#include "reader/dataset/rows/preference.h"

#include "reader/dataset/rows/columns.h"

enum { CHOSEN, REJECTED, SIDES };
static const char *const SIDE_KEYS[SIDES] = {"chosen", "rejected"};

static bool is_pair(const json_t *members)
{
    return !value_is_empty(json_object_get(members, "chosen")) ||
           !value_is_empty(json_object_get(members, "rejected")) ||
           json_object_get(members, "chosen_ids");
}

/* Unasked, a field such as `correct` only filters rows, and a 0 or 1 may number a class. */
static const char *verdict_key(json_t *members, bool is_asked, bool *is_good)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (members, key, value) {
        const bool is_usual = text_equal(key, "label") || text_equal(key, "kto_tag");
        if (meaning_of(key) == MEANS_GOOD && (is_asked || (is_usual && value_is_truth(value))) &&
            value_flag(value, is_good))
            return key;
    }
    return NULL;
}

enum preference_form preference_form(const json_t *object, const struct row_rules *rules)
{
    __attribute__((cleanup(row_free))) struct row row = {0};
    json_t *members = NULL;
    bool is_good = false;
    if (!object || row_open(object, rules, &row, &members) != STATUS_OK)
        return FORM_UNKNOWN;
    const bool has_both =
        json_object_get(members, "chosen") && json_object_get(members, "rejected");
    if (is_pair(members) && (has_both || json_object_get(members, "chosen_ids")))
        return FORM_PAIR;
    if (has_both && !json_object_get(members, "label")) /* but empty */
        return FORM_UNKNOWN;
    const bool has_answer = row_has_prompt(members) || json_object_get(members, "input_ids");
    if (!has_answer || !verdict_key(members, rules->takes_verdicts, &is_good))
        return FORM_PLAIN;
    return is_good ? FORM_GOOD : FORM_BAD;
}

static int read_labelled(json_t *members, const struct row_rules *rules, struct row *row)
{
    bool is_good = false;
    const char *key = verdict_key(members, rules->takes_verdicts, &is_good);
    if (!key)
        return REFUSE(
            "kto needs a 'label' of true or false in every row; add it, or name it with "
            "--columns label=NAME, or give --loss sft to train on all but the false rows");
    members_take(&row->reading, members, key);
    row->side = is_good ? SIDE_GOOD : SIDE_BAD;
    TRY(row_read(members, rules, row));
    if (row->kind == ROW_TEXT)
        return REFUSE("kto needs a prompt and an answer, and the row is a plain text; name them "
                      "with --columns prompt=NAME,completion=NAME");
    if (row->json)
        g_string_insert(row->json, 1, is_good ? "\"label\":true," : "\"label\":false,");
    return STATUS_OK;
}

/* TRL's prompt_ids, chosen_ids and rejected_ids. */
static int join_ids(struct reading *reading, json_t *members)
{
    json_t *prompt = NULL, *answer = NULL;
    TRY(members_take_list(reading, members, "prompt_ids", &prompt));
    for (size_t side = 0; side < SIDES; side++) {
        AUTO_FREE char *key = text_printf("%s_ids", SIDE_KEYS[side]);
        TRY(members_take_list(reading, members, key, &answer));
        if (!json_array_size(prompt) || !json_array_size(answer))
            return REFUSE("field '%s' is missing or empty; fill it in, or remove the row",
                          json_array_size(prompt) ? key : "prompt_ids");
        json_t *ids = json_copy(prompt), *labels = json_array();
        for (size_t i = 0; i < json_array_size(prompt); i++)
            json_array_append_new(labels, json_integer(LABEL_MASKED));
        json_array_extend(ids, answer);
        json_array_extend(labels, answer);
        json_object_set_new(members, SIDE_KEYS[side],
                            json_pack("{s:o, s:o}", "input_ids", ids, "labels", labels));
    }
    return STATUS_OK;
}

static int take_side(struct reading *reading, json_t *members, const char *key, json_t **side)
{
    const json_t *given = json_object_get(members, key);
    if (!given)
        return REFUSE("field '%s' is missing, and this loss takes pairs; add it, name it with "
                      "--columns %s=NAME, or give another --loss",
                      key, key);
    if (value_is_empty(given) || (value_is_text(given) && span_is_blank(value_text(given))))
        return REFUSE("field '%s' is empty; fill it in, or remove the row", key);
    if (row_spells_messages(given))
        return members_take_list(reading, members, key, side);
    *side = members_take(reading, members, key);
    return STATUS_OK;
}

/* Many datasets repeat a side in a column of its own. */
static void drop_copies(json_t *members, json_t *const *sides)
{
    const char *key = NULL;
    json_t *value = NULL;
    void *next = NULL;
    json_object_foreach_safe (members, next, key, value)
        if ((meaning_of(key) == MEANS_ANSWER || text_equal(key, "messages")) &&
            (json_equal(value, sides[CHOSEN]) || json_equal(value, sides[REJECTED])))
            json_object_del(members, key);
}

static bool has_role(const json_t *message, enum chat_role role)
{
    enum chat_role found = ROLE_TOOL;
    return message_role(message, &found) && found == role;
}

static bool is_whole_chat(const json_t *side)
{
    return has_role(json_array_get(side, 0), ROLE_USER) ||
           has_role(json_array_get(side, 0), ROLE_SYSTEM);
}

static json_t *messages_of(struct reading *reading, const json_t *list, size_t first, size_t end)
{
    json_t *part = reading_keep(reading, json_array());
    for (size_t i = first; i < end; i++)
        json_array_append(part, json_array_get(list, i));
    return part;
}

/* Takes the messages that two whole chats begin with out of them. They stand as the row's
   `messages`, beside which any other prompt may only repeat them. */
static int extract_prompt(struct reading *reading, json_t *members, json_t **sides)
{
    const size_t most = size_min(json_array_size(sides[CHOSEN]), json_array_size(sides[REJECTED]));
    size_t count = 0;
    while (count + 1 < most &&
           json_equal(json_array_get(sides[CHOSEN], count), json_array_get(sides[REJECTED], count)))
        count++;
    for (size_t side = 0; side < SIDES; side++)
        if (!count || !has_role(json_array_get(sides[side], count), ROLE_ASSISTANT))
            return REFUSE("'chosen' and 'rejected' are whole chats, but do not part at an "
                          "assistant's message; give both one prompt, and each an answer");
    json_t *prompt = messages_of(reading, sides[CHOSEN], 0, count);
    if (json_equal(json_object_get(members, "prompt"), prompt))
        json_object_del(members, "prompt");
    if (!value_is_empty(json_object_get(members, "messages")) &&
        !json_equal(json_object_get(members, "messages"), prompt))
        return meaning_refuse("messages");
    json_object_set(members, "messages", prompt);
    for (size_t side = 0; side < SIDES; side++)
        sides[side] = messages_of(reading, sides[side], count, json_array_size(sides[side]));
    return STATUS_OK;
}

/* Two texts with no prompt beside them must begin with it. */
static int check_common_start(json_t *const *sides, const json_t *members)
{
    const struct text_span chosen = value_text(sides[CHOSEN]),
                           rejected = value_text(sides[REJECTED]);
    size_t common = 0;
    while (common < size_min(chosen.length, rejected.length) &&
           chosen.data[common] == rejected.data[common])
        common++;
    if (!span_is_blank(span_head(chosen, common)) && !json_object_get(members, "text"))
        return STATUS_OK;
    return REFUSE("the pair has no prompt, and its sides do not begin with one; name it with "
                  "--columns prompt=NAME");
}

static int read_side(const json_t *shared, json_t *side, const struct row_rules *rules,
                     struct row *row)
{
    json_t *members = reading_keep(&row->reading, json_copy((json_t *)shared));
    struct row_rules own = *rules;
    own.keep_json = false;
    /* A text that spells a template's turns is taken as it is: it has no other form. */
    own.markup_is_text |= !row_has_prompt(shared);
    if (json_object_get(side, "input_ids"))
        json_object_update(members, side);
    else
        json_object_set(members, row_has_prompt(shared) ? "completion" : "text", side);
    return row_read(members, &own, row);
}

static int read_sides(json_t *members, const struct row_rules *rules, struct row *row)
{
    json_t *sides[SIDES] = {0};
    TRY(columns_check_present(rules->columns,
                              is_pair(members) ? UINT32_MAX : row->columns_present));
    if (rules->keep_json)
        value_write(members, VALUE_COMPACT, row->json = g_string_new(NULL));
    if (json_object_get(members, "chosen_ids"))
        TRY(join_ids(&row->reading, members));
    for (size_t side = 0; side < SIDES; side++)
        TRY(take_side(&row->reading, members, SIDE_KEYS[side], &sides[side]));
    drop_copies(members, sides);
    if (is_whole_chat(sides[CHOSEN]) || is_whole_chat(sides[REJECTED])) {
        TRY(extract_prompt(&row->reading, members, sides));
        row->is_renamed = false; /* or a prompt that --columns names would displace the chat */
    } else if (!row_has_prompt(members) && !json_object_get(sides[CHOSEN], "input_ids")) {
        TRY(check_common_start(sides, members));
    }

    row->side = SIDE_CHOSEN;
    row->rejected = allocate(1, sizeof *row->rejected);
    *row->rejected = (struct row){.side = SIDE_REJECTED,
                                  .is_renamed = row->is_renamed,
                                  .columns_present = row->columns_present,
                                  .reading.ignored = rules->ignored};
    for (size_t side = 0; side < SIDES; side++)
        if (read_side(members, sides[side], rules, side ? row->rejected : row) != STATUS_OK)
            return REFUSE("with '%s' as the answer: %s", SIDE_KEYS[side], error_message());
    return row->kind == row->rejected->kind
               ? STATUS_OK
               : REFUSE("only one of 'chosen' and 'rejected' is token ids; give both in one form");
}

int preference_read_row(const json_t *object, const struct row_rules *rules, struct row *row)
{
    json_t *members = NULL;
    TRY(row_open(object, rules, row, &members));
    if (rules->loss == LOSS_SFT)
        return row_read(members, rules, row);
    return rules->takes_pairs ? read_sides(members, rules, row)
                              : read_labelled(members, rules, row);
}
