#include "reader/dataset/batch.h"

#include "reader/chat/chat.h"
#include "reader/dataset/answers.h"
#include "reader/dataset/rows/markup.h"
#include "reader/dataset/rows/preference.h"

enum { BATCH_BYTES = 4000000, BATCH_ITEMS = 8192, BYTES_PER_THREAD = 32768, MAX_THREADS = 32 };

void batch_start(struct record_batch *batch, const struct data_request *request,
                 struct row_rules rules)
{
    *batch = (struct record_batch){.request = request, .rules = rules};
    batch->items = allocate(BATCH_ITEMS, sizeof *batch->items);
    pthread_mutex_init(&batch->opening, NULL);
}

static void clear_items(struct record_batch *batch)
{
    for (struct item *item = batch->items; item < batch->items + batch->count; item++) {
        record_free(&item->record);
        token_list_free(&item->tokens);
        token_list_free(&item->rejected);
        rendered_chat_free(&item->rendered);
        string_free(item->json);
        json_decref(item->metadata);
        json_decref(item->group);
        free(item->problem);
        *item = (struct item){0};
    }
    batch->count = 0;
    batch->next = 0;
}

void batch_free(struct record_batch *batch)
{
    clear_items(batch);
    free(batch->items);
    template_close(batch->template);
    tokenizer_close(batch->tokenizer);
    pthread_mutex_destroy(&batch->opening);
}

static int open_template(struct record_batch *batch, const struct tokenizer *tokenizer)
{
    const struct data_request *request = batch->request;
    if (!request->date)
        TRY(chat_date_today(&batch->today));
    batch->template = template_open(request->model_dir, tokenizer,
                                    request->date ? request->date : batch->today.text);
    return STATUS_OK;
}

static int open_tokenizer(struct record_batch *batch)
{
    if (batch->tokenizer)
        return STATUS_OK;
    struct tokenizer *opened = NULL;
    pthread_mutex_lock(&batch->opening);
    int status = batch->tokenizer ? STATUS_OK : tokenizer_open(batch->request->model_dir, &opened);
    if (opened && tokenizer_bpe(opened))
        status = open_template(batch, opened);
    if (opened && status == STATUS_OK)
        batch->tokenizer = opened;
    else
        tokenizer_close(opened);
    pthread_mutex_unlock(&batch->opening);
    return status;
}

/* A template that is told nothing renders as it is served. */
static enum thinking thinking_of(const struct record_batch *batch, const struct conversation *chat)
{
    const char *setting = batch->request->settings->thinking;
    if (chat_wants_thinking(chat, setting))
        return THINKING_ON;
    const bool is_off =
        batch->template ? text_equal(setting, "off") : chat_can_think(batch->tokenizer);
    return is_off ? THINKING_OFF : THINKING_UNSET;
}

static int check_vocabulary(const struct item *item, const struct token_list *tokens,
                            size_t vocabulary)
{
    for (size_t i = 0; vocabulary > 0 && i < tokens->length; i++) {
        const bool is_label = tokens->labels[i] > tokens->ids[i];
        const int32_t id = is_label ? tokens->labels[i] : tokens->ids[i];
        if ((size_t)id < vocabulary)
            continue;
        if (item->kind != ROW_IDS)
            return REFUSE("the tokenizer gives id %d, but the model's vocabulary is %zu; put the "
                          "model's own tokenizer in its folder",
                          id, vocabulary);
        return REFUSE("field '%s': entry %zu is %d, but the model's vocabulary is %zu; use this "
                      "model's tokenizer",
                      is_label ? "labels" : "input_ids", i + 1, id, vocabulary);
    }
    return STATUS_OK;
}

static int read_row(const struct record_batch *batch, struct file_record *record, struct row *row)
{
    const struct text_span text = record->text ? string_span(record->text) : span_of("");
    if (record->kind == RECORD_BAD)
        return REFUSE("%s", text.data);
    if (record->kind == RECORD_BLOCK) {
        row->kind = ROW_TEXT;
        row->text = text;
        const bool may_be_chat =
            record->line == 1 && !batch->rules.markup_is_text && !batch->rules.only_text;
        return may_be_chat ? markup_check_not_templated(text) : STATUS_OK;
    }
    if (record->kind == RECORD_JSON) {
        TRY(input_check_utf8(text, &record->line));
        row->reading.surrogates = value_mend_surrogates(record->text);
        TRY(value_parse(text, &record->object, &record->line));
    }
    return preference_read_row(record->object, &batch->rules, row);
}

static int encode_chat(const struct record_batch *batch, const struct conversation *chat,
                       struct item *item)
{
    const struct data_request *request = batch->request;
    struct rendered_chat *rendered = &item->rendered;
    item->thinking = thinking_of(batch, chat);
    if (!batch->template)
        return chat_render(batch->tokenizer, chat, request->settings, &item->tokens);
    const int status = template_render(batch->template, chat, request->settings, false, rendered);
    item->skippable = status != STATUS_OK && rendered->is_rows_fault;
    TRY(status);
    if (rendered->is_thinking_off)
        item->thinking = THINKING_OFF;
    for (size_t i = 0; i < rendered->count; i++)
        TRY(check_vocabulary(item, &rendered->rows[i], request->vocabulary));
    return STATUS_OK;
}

static int encode_tokens(struct record_batch *batch, struct item *item, struct row *row)
{
    if (row->kind == ROW_IDS) {
        item->tokens = row->ids;
        row->ids = (struct token_list){0};
    } else {
        item->skippable = false;
        TRY(open_tokenizer(batch));
        TRY(row->kind == ROW_TEXT ? tokenizer_encode(batch->tokenizer, row->text, &item->tokens)
                                  : encode_chat(batch, &row->chat, item));
    }
    return check_vocabulary(item, &item->tokens, batch->request->vocabulary);
}

/* An answer that is judged has one score, so it must be one sequence. Leaves that in `tokens`. */
static int encode_judged(struct record_batch *batch, struct item *item, struct row *row)
{
    TRY(encode_tokens(batch, item, row));
    struct rendered_chat *rendered = &item->rendered;
    if (row->kind == ROW_TEXT)
        return answers_close_text(batch->tokenizer, &item->tokens);
    item->skippable = true;
    if (rendered->left_out && !batch->rules.only_looks)
        return REFUSE("%s", rendered->left_out);
    if (rendered->count > 1)
        return REFUSE("the answer has several turns, and the chat template rewrites the earlier "
                      "ones; end the row at the first turn that is judged");
    if (rendered->count) {
        item->tokens = rendered->rows[0];
        rendered->rows[0] = (struct token_list){0};
    }
    rendered_chat_free(rendered);
    *rendered = (struct rendered_chat){0};
    return answers_mark(&item->tokens, row->kind == ROW_CHAT);
}

static int encode_pair(struct record_batch *batch, struct item *item, struct row *row)
{
    TRY(encode_judged(batch, item, row->rejected));
    item->rejected = item->tokens;
    item->tokens = (struct token_list){0};
    TRY(encode_judged(batch, item, row));
    item->skippable = true;
    return answers_align(&item->tokens, &item->rejected, row->kind);
}

static int encode_row(struct record_batch *batch, struct item *item, struct row *row)
{
    item->skippable = true;
    TRY(read_row(batch, &item->record, row));
    if (batch->rules.loss != LOSS_SFT && item->record.kind == RECORD_BLOCK) {
        item->skippable = false;
        return REFUSE("a plain text has no preferences; give --loss sft, or another file");
    }
    item->kind = row->kind;
    item->is_unwanted = row->is_unwanted;
    /* What is only measured counts every row alike. */
    const bool is_weighted = row->weight > 0 && batch->request->purpose == DATA_TRAIN;
    item->marks = (struct row_marks){row->side, is_weighted ? row->weight : 1};
    if (row->is_unwanted)
        return STATUS_OK;
    return (row->rejected            ? encode_pair
            : row->side != SIDE_NONE ? encode_judged
                                     : encode_tokens)(batch, item, row);
}

static void encode_item(struct record_batch *batch, const struct record_source *source,
                        struct item *item)
{
    struct row row = {0};
    item->status = encode_row(batch, item, &row);
    if (item->status != STATUS_OK)
        item->problem = text_printf("%s, %s %zu: %s", input_name(source->input),
                                    source_unit(source), item->record.line, error_message());
    item->json = row.json;
    item->metadata = json_incref(row.reading.metadata);
    item->group = json_incref(row.group);
    item->has_surrogates = row.reading.surrogates > 0;
    item->is_opened = row.is_opened;
    item->columns_present = row.columns_present;
    row.json = NULL;
    row_free(&row);
    json_decref(item->record.object);
    item->record.object = NULL;
}

struct work {
    struct record_batch *batch;
    const struct record_source *source;
};

static void *encode_items(void *context)
{
    const struct work *work = context;
    struct record_batch *batch = work->batch;
    for (size_t i = 0; (i = batch->next++) < batch->count;) {
        struct item *item = &batch->items[i];
        if (item->status == STATUS_OK)
            encode_item(batch, work->source, item);
        if (item->status != STATUS_OK && !item->skippable)
            break; /* every earlier item has been taken, and no later one will be looked at */
    }
    return NULL;
}

/* Returns the bytes that the records had. */
static size_t read_records(struct record_batch *batch, struct record_source *source)
{
    size_t bytes = 0;
    while (bytes < BATCH_BYTES && batch->count < BATCH_ITEMS) {
        struct item *item = &batch->items[batch->count];
        item->status = source_next(source, &item->record);
        if (item->status != STATUS_OK) {
            item->problem = text_printf("%s", error_message());
            batch->count++;
        }
        batch->is_last = item->status == STATUS_OK && item->record.kind == RECORD_NONE;
        if (item->status != STATUS_OK || batch->is_last)
            break;
        bytes += item->record.bytes;
        batch->count++;
    }
    return bytes;
}

static enum preference_form form_of(const struct record_batch *batch, const struct item *item)
{
    json_auto_t *parsed = NULL;
    if (item->status == STATUS_OK && item->record.kind == RECORD_JSON)
        value_parse(string_span(item->record.text), &parsed, NULL);
    if (item->record.kind == RECORD_BLOCK)
        return FORM_PLAIN;
    return preference_form(parsed ? parsed : item->record.object, &batch->rules);
}

/* From the first records. Labels that are all true, or that only some rows have, are a filter. */
static void choose_loss(struct record_batch *batch)
{
    const char *asked = batch->request->loss;
    const bool is_open = text_equal(asked, "auto"), trains = batch->request->purpose == DATA_TRAIN;
    const enum loss_kind named = loss_named(asked);
    batch->knows_loss = true;
    if ((!is_open && named == LOSS_SFT) || batch->rules.only_text || batch->rules.answer_optional)
        return;
    batch->rules.takes_verdicts = named == LOSS_KTO;
    enum preference_form form = FORM_UNKNOWN;
    for (size_t i = 0; i < batch->count && form != FORM_PLAIN && form != FORM_PAIR; i++) {
        const enum preference_form own = form_of(batch, &batch->items[i]);
        form = own == FORM_UNKNOWN || (own == FORM_GOOD && form == FORM_BAD) ? form : own;
    }
    batch->rules.takes_pairs = form == FORM_PAIR || (trains && !is_open && named != LOSS_KTO);
    if (form == FORM_PAIR)
        batch->rules.loss = is_open ? LOSS_DPO : named;
    else if (trains)
        batch->rules.loss = is_open && form == FORM_BAD ? LOSS_KTO : named;
    else if (named == LOSS_KTO && form != FORM_PLAIN)
        batch->rules.loss = LOSS_KTO;
    batch->rules.takes_verdicts &= batch->rules.loss == LOSS_KTO;
}

void batch_forget_loss(struct record_batch *batch)
{
    batch->rules.loss = LOSS_SFT;
    batch->knows_loss = batch->rules.takes_pairs = batch->rules.takes_verdicts = false;
}

void batch_advance(struct record_batch *batch, struct record_source *source)
{
    clear_items(batch);
    const size_t useful = read_records(batch, source) / BYTES_PER_THREAD;
    if (!batch->knows_loss)
        choose_loss(batch);
    const size_t threads = size_min(size_min(batch->request->threads, useful), MAX_THREADS);
    struct work work = {batch, source};
    pthread_t helpers[MAX_THREADS];
    size_t started = 0;
    while (started + 1 < threads &&
           pthread_create(&helpers[started], NULL, encode_items, &work) == 0)
        started++;
    encode_items(&work);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
}
