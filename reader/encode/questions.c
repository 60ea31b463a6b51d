#include "reader/encode/questions.h"

#include "reader/dataset/dataset.h"
#include "reader/dataset/rows/preference.h"
#include "reader/generate/answer.h"

/* Ends the reading, and is no failure. */
enum { STATUS_ENOUGH_ROWS = 100 };

struct questioning {
    const struct tokenizer *tokenizer;
    struct size_list end_tokens;
    question_visitor *visit;
    void *context;
    size_t rows_left;
};

/* An answer ends before its end token. */
static json_t *spelled(const struct questioning *self, const int32_t *ids, size_t count,
                       bool is_answer)
{
    struct answer_text text = answer_new();
    for (size_t i = 0; i < count; i++) {
        if (is_answer && size_list_has(self->end_tokens, (size_t)ids[i]))
            break;
        answer_spell(&text, self->tokenizer, ids[i], is_answer);
    }
    answer_end(&text);
    json_t *string = json_string(text.text->str);
    answer_free(&text);
    return string;
}

/* The user's last message; NULL if the row has none. */
static json_t *last_request(const struct example *example)
{
    const enum row_side side = example->marks.side;
    const struct row_rules rules = {.markup_is_text = true,
                                    .only_looks = true,
                                    .loss = side == SIDE_NONE ? LOSS_SFT : LOSS_KTO,
                                    .takes_pairs = side == SIDE_CHOSEN};
    __attribute__((cleanup(row_free))) struct row row = {0};
    json_auto_t *object = NULL;
    if (value_parse(example->json, &object, NULL) != STATUS_OK ||
        preference_read_row(object, &rules, &row) != STATUS_OK)
        return NULL;
    for (size_t i = row.chat.count; i-- > 0;) {
        const struct message *message = &row.chat.messages[i];
        if (message->role != ROLE_USER)
            continue;
        g_autoptr(GString) text = g_string_new(NULL);
        for (size_t part = 0; part < message->part_count; part++)
            string_add(text, message->parts[part]);
        return json_string(text->str);
    }
    return NULL;
}

static int take_example(void *context, const struct example *example)
{
    struct questioning *self = context;
    if (!side_is_wanted(example->marks.side))
        return STATUS_OK;
    size_t end = example->length;
    while (end > 0 && !example_trains(example, end - 1))
        end--;
    if (!end) /* the reader warns of it */
        return STATUS_OK;
    size_t start = end;
    while (example_trains(example, start - 1))
        start--;
    if (start == 1)
        return REFUSE("%s, line %zu: this is plain text, with no prompt before an answer; give "
                      "chats or prompts with completions, or use --prompt-file",
                      example->file, example->line);
    json_auto_t *asked = last_request(example);
    asked = asked ? asked : spelled(self, example->ids, start, false);
    json_auto_t *reference = spelled(self, example->ids + start, end - start, true);
    const struct question question = {
        {(int32_t *)example->ids, (int32_t *)example->labels, .length = start},
        json_string_value(asked),
        reference};
    if (self->visit(self->context, &question) != STATUS_OK)
        return REFUSE("%s, line %zu: %s", example->file, example->line, error_message());
    return --self->rows_left ? STATUS_OK : STATUS_ENOUGH_ROWS;
}

int questions_visit(const struct job *job, const struct tokenizer *tokenizer,
                    struct size_list end_tokens, question_visitor *visit, void *context)
{
    const struct settings *settings = &job->settings;
    const size_t most = settings->rows ? settings->rows : SIZE_MAX;
    struct questioning self = {tokenizer, end_tokens, visit, context, most};
    const struct data_request request = {.paths = settings->data,
                                         .settings = &settings->dataset,
                                         .model_dir = job->model.tokenizer_folder,
                                         .date = job->chat_date,
                                         .purpose = DATA_EVALUATE,
                                         .loss = settings->dataset.loss,
                                         .vocabulary = job->shape.vocabulary,
                                         .threads = settings->threads};
    const struct dataset_reader reader = {DATASET_WHOLE_ROWS, take_example, .context = &self};
    const int status = dataset_read(&request, &reader, &(struct dataset_counts){0});
    if (status == STATUS_OK && self.rows_left == most)
        return REFUSE("%s has no row with an answer; give prompts alone to --prompt-file",
                      settings->data.at[0]);
    return status == STATUS_ENOUGH_ROWS ? STATUS_OK : status;
}
