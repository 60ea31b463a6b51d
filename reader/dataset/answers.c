#include "reader/dataset/answers.h"

int answers_close_text(const struct tokenizer *tokenizer, struct token_list *tokens)
{
    int32_t start = NO_TOKEN, end = NO_TOKEN;
    TRY(tokenizer_text_start(tokenizer, &start));
    TRY(tokenizer_text_end(tokenizer, &end));
    AUTO_TOKEN_LIST struct token_list text = *tokens;
    *tokens = (struct token_list){0};
    if (start != NO_TOKEN)
        token_list_add(tokens, start);
    for (size_t i = 0; i < text.length; i++)
        token_list_add(tokens, text.ids[i]);
    token_list_add(tokens, end);
    return STATUS_OK;
}

static size_t first_label(const struct token_list *tokens)
{
    size_t at = 1;
    while (at < tokens->length && tokens->labels[at] == LABEL_MASKED)
        at++;
    return at;
}

int answers_mark(struct token_list *tokens, bool is_chat)
{
    if (first_label(tokens) >= tokens->length)
        return REFUSE("there is no answer to judge; add one, or remove the row");
    size_t end = tokens->length;
    while (tokens->labels[end - 1] == LABEL_MASKED)
        end--;
    if (is_chat)
        token_list_train_from(tokens, end);
    return STATUS_OK;
}

static size_t common_length(const struct token_list *a, const struct token_list *b)
{
    size_t at = 0;
    while (at < size_min(a->length, b->length) && a->ids[at] == b->ids[at])
        at++;
    return at;
}

static void begin_answer(struct token_list *tokens, size_t start)
{
    for (size_t at = start; at < tokens->length && tokens->labels[at] == LABEL_MASKED; at++)
        tokens->labels[at] = tokens->ids[at];
}

int answers_align(struct token_list *chosen, struct token_list *rejected, enum row_kind kind)
{
    const size_t common = common_length(chosen, rejected),
                 start = size_min(first_label(chosen), first_label(rejected));
    if (kind == ROW_TEXT ? common == 0 : common < start)
        return REFUSE("the tokens before the chosen and the rejected answer differ; give both one "
                      "prompt, or if only one has reasoning, add --thinking on");
    if (kind != ROW_IDS) {
        begin_answer(chosen, kind == ROW_TEXT ? common : start);
        begin_answer(rejected, kind == ROW_TEXT ? common : start);
    }
    return STATUS_OK;
}

bool answers_differ(const struct token_list *chosen, const struct token_list *rejected,
                    size_t length)
{
    const size_t common = common_length(chosen, rejected);
    return common < size_max(chosen->length, rejected->length) && (!length || common < length);
}
