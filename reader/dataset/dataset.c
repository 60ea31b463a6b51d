#include "reader/dataset/dataset.h"

#include "proto/util/progress.h"
#include "reader/dataset/answers.h"
#include "reader/dataset/batch.h"
#include "reader/dataset/files/folder.h"
#include "reader/dataset/notes.h"
#include "reader/dataset/rows/columns.h"
#include "reader/dataset/show.h"

#include <unistd.h>

enum { EXAMPLE_END_TOKENS = 120 };

/* One file on its way to the reader. */
struct file_pass {
    const struct data_request *request;
    const struct dataset_reader *reader;
    struct dataset_counts *counts;
    struct record_batch *batch;
    size_t source_index;
    size_t files_before, file_count; /* of the whole request */
    const char *file;
    size_t line;
    size_t rows, tokens;      /* handed over so far */
    bool is_done;             /* nothing more of this file is wanted */
    bool is_within_text;      /* a plain text has begun, and only the file's end ends it */
    struct token_list window; /* the part of a text that has not been handed over */
    int32_t carried;          /* the last token of the text's window before, or NO_TOKEN */
    struct text_span json;
    size_t longest;
    struct row_marks marks; /* of the row at hand */
    struct notes notes;
    json_t *metadata; /* of all the files */
    const json_t *group;
    bool has_rows, has_groups;
    uint32_t columns_present;
};

/* Otherwise a long text is cut. */
static bool splits_texts(const struct file_pass *pass)
{
    return pass->reader->mode != DATASET_RAW_TEXT;
}

/* If so, rows need labels. */
static bool predicts_tokens(const struct file_pass *pass)
{
    return pass->request->purpose != DATA_TRACE && splits_texts(pass);
}

static size_t count_labels(struct file_pass *pass, struct example *example, bool has_text)
{
    size_t labels = 0;
    bool foreign = false;
    for (size_t i = 1; i < example->length; i++) {
        if (example->labels[i] == LABEL_MASKED)
            continue;
        labels++;
        foreign = foreign || example->labels[i] != example->ids[i];
        if (has_text)
            example->label_bytes += tokenizer_bytes(pass->batch->tokenizer, example->ids[i]).length;
    }
    pass->counts->label_tokens += labels;
    pass->counts->label_bytes += example->label_bytes;
    if (foreign)
        notes_add(&pass->notes, NOTE_FOREIGN_LABELS, pass->line);
    return labels;
}

/* The first example that is trained, without its middle if it is long. */
static void keep_example(const struct file_pass *pass, const struct example *example)
{
    struct dataset_summary *summary = pass->reader->summary;
    if (!summary || !example->label_bytes || summary->example)
        return;
    const bool is_long = example->length > (size_t)2 * EXAMPLE_END_TOKENS;
    struct example part = *example;
    g_autoptr(GString) text = g_string_new(NULL);
    part.length = is_long ? EXAMPLE_END_TOKENS : example->length;
    show_example(pass->batch->tokenizer, &part, false, text);
    if (is_long) {
        part.ids += example->length - part.length;
        part.labels += example->length - part.length;
        g_autoptr(GString) end = g_string_new(NULL);
        show_example(pass->batch->tokenizer, &part, false, end);
        g_string_append(text, " [...] ");
        string_add(text, span_after(string_span(end), part.labels[0] != LABEL_MASKED
                                                          ? span_find(string_span(end), "⟦")
                                                          : 0));
    }
    summary->example = g_utf8_validate(text->str, -1, NULL) ? intern_text(text->str) : NULL;
}

static struct example example_of(const struct file_pass *pass, const struct token_list *tokens)
{
    return (struct example){.ids = tokens->ids,
                            .labels = tokens->labels,
                            .length = tokens->length,
                            .source = pass->source_index,
                            .file = pass->file,
                            .line = pass->line,
                            .json = pass->json,
                            .longest = size_max(pass->longest, tokens->length),
                            .group = pass->group,
                            .marks = pass->marks};
}

/* `together` counts the tokens that one batch must take with it. */
static int check_length(const struct file_pass *pass, size_t length, size_t together)
{
    const struct data_request *request = pass->request;
    if (request->whole_limit && together > request->whole_limit)
        return REFUSE("%s, line %zu: the row has %zu tokens, and a batch takes %zu; raise "
                      "--batch-tokens, leave such rows out with --drop-long-rows, or cut them with "
                      "--max-length N",
                      pass->file, pass->line, together, request->whole_limit);
    if (request->index_top_k && length > request->index_top_k)
        return REFUSE(
            "%s, line %zu: the row has %zu tokens, and beyond its index_topk of %zu this model's "
            "indexer would choose among keys, which is not implemented; give --max-length %zu, "
            "with --drop-long-rows to leave such rows out",
            pass->file, pass->line, length, request->index_top_k, request->index_top_k);
    if (request->context_length && length > request->context_length)
        return REFUSE("%s, line %zu: the row has %zu tokens, and the model was made for %zu; give "
                      "--max-length %zu, with --drop-long-rows to leave such rows out, or if more "
                      "is meant, raise max_position_embeddings in its config.json",
                      pass->file, pass->line, length, request->context_length,
                      request->context_length);
    return STATUS_OK;
}

static int pass_on(struct file_pass *pass, const struct example *example)
{
    keep_example(pass, example);
    pass->rows++;
    pass->tokens += example->length + (example->rejected ? example->rejected->length : 0);
    pass->counts->bad_rows += example->marks.side == SIDE_BAD;
    pass->counts->rows_weighted += example->marks.weight != 1;
    return pass->reader->take(pass->reader->context, example);
}

static int hand_over(struct file_pass *pass, const struct token_list *tokens, bool has_text)
{
    const struct data_request *request = pass->request;
    struct example example = example_of(pass, tokens);
    const bool is_long = request->max_length > 0 && example.length > request->max_length;
    if (is_long && request->settings->drop_long_rows) {
        notes_add(&pass->notes, NOTE_DROPPED, pass->line);
        return STATUS_OK;
    }
    if (is_long && !request->whole_limit) {
        example.length = request->max_length;
        notes_add(&pass->notes, NOTE_CUT, pass->line);
    }
    const size_t uncut_length = example.length;
    if (request->max_tokens > 0 && pass->tokens + example.length >= request->max_tokens) {
        example.length = request->max_tokens - pass->tokens;
        pass->is_done = pass->counts->reached_max_tokens = true;
    }
    TRY(check_length(pass, example.length, example.length));
    /* A text's last window may be all that --max-tokens has left of it. */
    const bool is_remnant =
        pass->is_done && (example.length < uncut_length || tokens == &pass->window);
    if (count_labels(pass, &example, has_text) == 0 && !is_remnant) {
        pass->counts->rows_without_labels++;
        if (predicts_tokens(pass))
            notes_add(&pass->notes, NOTE_NO_LABELS, pass->line);
    }
    return pass_on(pass, &example);
}

static bool has_label(const struct example *example)
{
    for (size_t i = 1; i < example->length; i++)
        if (example_trains(example, i))
            return true;
    return false;
}

/* Both sides or neither, so --max-tokens ends a file after a whole pair. */
static int hand_over_pair(struct file_pass *pass, const struct item *item)
{
    const struct data_request *request = pass->request;
    pass->longest = size_max(item->tokens.length, item->rejected.length);
    struct example chosen = example_of(pass, &item->tokens),
                   rejected = example_of(pass, &item->rejected);
    const bool is_long = request->max_length > 0 && pass->longest > request->max_length;
    const size_t cut = is_long && !request->whole_limit ? request->max_length : 0;
    chosen.length = size_min(chosen.length, cut ? cut : SIZE_MAX);
    rejected.length = size_min(rejected.length, cut ? cut : SIZE_MAX);
    const enum note_kind fault = !answers_differ(&item->tokens, &item->rejected, 0)
                                     ? NOTE_EQUAL_SIDES
                                 : is_long && request->settings->drop_long_rows ? NOTE_DROPPED
                                 : !answers_differ(&item->tokens, &item->rejected, cut) ||
                                         !has_label(&chosen) || !has_label(&rejected)
                                     ? NOTE_CUT_ALIKE
                                     : NOTE_KINDS;
    if (fault != NOTE_KINDS) {
        notes_add(&pass->notes, fault, pass->line);
        return STATUS_OK;
    }
    if (cut)
        notes_add(&pass->notes, NOTE_CUT, pass->line);
    const size_t together = chosen.length + rejected.length;
    TRY(check_length(pass, size_max(chosen.length, rejected.length), together));
    if (request->max_tokens > 0 && pass->tokens + together >= request->max_tokens)
        pass->is_done = pass->counts->reached_max_tokens = true;
    count_labels(pass, &chosen, item->kind != ROW_IDS);
    count_labels(pass, &rejected, item->kind != ROW_IDS);
    rejected.marks.side = SIDE_REJECTED;
    chosen.rejected = &rejected;
    return pass_on(pass, &chosen);
}

static bool is_window_full(const struct file_pass *pass)
{
    const struct data_request *request = pass->request;
    const size_t length = pass->window.length;
    return (splits_texts(pass) && length == request->max_length) ||
           (request->max_tokens > 0 && pass->tokens + length >= request->max_tokens);
}

static int find_marker(const struct file_pass *pass, bool is_end, int32_t *id)
{
    TRY((is_end ? tokenizer_text_end : tokenizer_text_start)(pass->batch->tokenizer, id));
    if (pass->request->vocabulary > 0 && *id != NO_TOKEN &&
        (size_t)*id >= pass->request->vocabulary)
        return REFUSE("the tokenizer's %s is id %d, but the model's vocabulary is %zu; put the "
                      "model's own tokenizer in its folder",
                      is_end ? "[EOS]" : "[BOS]", *id, pass->request->vocabulary);
    return STATUS_OK;
}

static int flush_window(struct file_pass *pass)
{
    token_list_train_from(&pass->window, 1);
    const int status = pass->is_done ? STATUS_OK : hand_over(pass, &pass->window, true);
    pass->window.length = 0;
    return status;
}

/* Each window of a text starts with [BOS], so that all of the text's tokens are predicted. Without
   a [BOS], it starts with the last token of the window before. */
static int add_to_text(struct file_pass *pass, const int32_t *ids, size_t count)
{
    const struct data_request *request = pass->request;
    struct token_list *window = &pass->window;
    int32_t start = NO_TOKEN;
    if (pass->reader->mode != DATASET_RAW_TEXT)
        TRY(find_marker(pass, false, &start));
    for (size_t i = 0; i < count && !pass->is_done; i++) {
        if (window->length == 0 && (start != NO_TOKEN || pass->carried != NO_TOKEN))
            token_list_add(window, start != NO_TOKEN ? start : pass->carried);
        token_list_add(window, ids[i]);
        pass->carried = splits_texts(pass) ? ids[i] : NO_TOKEN;
        if (is_window_full(pass))
            TRY(flush_window(pass));
        if (request->max_length > 0 && window->length > request->max_length)
            break;
        if (window->length > MAX_ROW_TOKENS)
            return REFUSE("%s: the text has over %d tokens, the limit for one row; give "
                          "--max-length",
                          pass->file, MAX_ROW_TOKENS);
    }
    return STATUS_OK;
}

static int end_text(struct file_pass *pass)
{
    if (pass->reader->mode == DATASET_RAW_TEXT)
        return flush_window(pass);
    if (pass->request->purpose == DATA_TRAIN) {
        int32_t end = NO_TOKEN;
        TRY(find_marker(pass, true, &end));
        TRY(add_to_text(pass, &end, 1));
    }
    pass->carried = NO_TOKEN;
    return pass->window.length > 0 ? flush_window(pass) : STATUS_OK;
}

static int take_fault(struct file_pass *pass, const struct item *item)
{
    if (item->skippable && pass->request->settings->skip_bad_rows) {
        notes_add_skipped(&pass->notes, item->problem);
        return STATUS_OK;
    }
    error_set("%s%s", item->problem, item->skippable ? " (--skip-bad-rows skips such rows)" : "");
    return item->status;
}

/* What only looks at a chat gets it as the template has it. */
static int take_rendered(struct file_pass *pass, const struct rendered_chat *rendered)
{
    if (rendered->left_out && !pass->batch->rules.only_looks) {
        AUTO_FREE char *problem =
            text_printf("%s, line %zu: %s", pass->file, pass->line, rendered->left_out);
        return take_fault(
            pass,
            &(struct item){.status = STATUS_BAD_INPUT, .skippable = true, .problem = problem});
    }
    if (rendered->left_out)
        notes_add(&pass->notes, NOTE_LEFT_OUT, pass->line);
    for (size_t i = 0; i < rendered->count; i++)
        pass->longest = size_max(pass->longest, rendered->rows[i].length);
    const bool takes_all = pass->reader->mode == DATASET_EXAMPLES && predicts_tokens(pass);
    for (size_t i = takes_all ? 0 : rendered->count - 1; i < rendered->count && !pass->is_done; i++)
        TRY(hand_over(pass, &rendered->rows[i], true));
    return STATUS_OK;
}

static int take_item(struct file_pass *pass, const struct item *item)
{
    if (item->status != STATUS_OK)
        return take_fault(pass, item);
    pass->line = item->record.kind == RECORD_BLOCK ? 1 : item->record.line;
    pass->json = item->json ? string_span(item->json) : span_of("");
    pass->group = item->group;
    pass->has_groups |= !value_is_empty(item->group);
    notes_add_metadata(pass->metadata, item->metadata);
    if (item->has_surrogates)
        notes_add(&pass->notes, NOTE_SURROGATES, pass->line);
    if (item->is_unwanted) {
        notes_add(&pass->notes, NOTE_UNWANTED, pass->line);
        return STATUS_OK;
    }
    pass->counts->chats[item->thinking] += item->kind == ROW_CHAT;
    pass->longest = 0;
    pass->marks = item->marks;
    if (item->marks.side == SIDE_CHOSEN)
        return hand_over_pair(pass, item);
    if (item->rendered.count > 0)
        return take_rendered(pass, &item->rendered);
    if (item->kind != ROW_TEXT)
        return hand_over(pass, &item->tokens, item->kind == ROW_CHAT);
    if (item->tokens.length == 0 && pass->reader->mode != DATASET_RAW_TEXT) {
        notes_add(&pass->notes, NOTE_EMPTY_TEXT, pass->line);
        return STATUS_OK;
    }
    TRY(add_to_text(pass, item->tokens.ids, item->tokens.length));
    pass->is_within_text = item->record.kind == RECORD_BLOCK;
    return pass->is_within_text ? STATUS_OK : end_text(pass);
}

static bool wants_more(const struct file_pass *pass)
{
    const size_t max_length = pass->request->max_length;
    return !pass->is_done && (max_length == 0 || pass->window.length <= max_length);
}

/* JSON may leave a key out of any row, so only the file's end shows that none has it. */
static int check_columns(struct file_pass *pass)
{
    const struct record_batch *batch = pass->batch;
    for (size_t i = 0; i < batch->count; i++) {
        if (batch->items[i].status != STATUS_OK && !batch->items[i].skippable)
            return STATUS_OK;
        pass->has_rows |= batch->items[i].is_opened;
        pass->columns_present |= batch->items[i].columns_present;
    }
    if (batch->is_last && pass->has_rows &&
        columns_check_present(batch->rules.columns, pass->columns_present) != STATUS_OK)
        return REFUSE("%s: %s", pass->file, error_message());
    return STATUS_OK;
}

static int read_source(struct file_pass *pass, struct record_source *source,
                       struct progress *progress)
{
    const bool shows_progress = !pass->reader->prints || !isatty(STDOUT_FILENO);
    struct record_batch *batch = pass->batch;
    pass->file = input_name(source->input);
    do {
        batch_advance(batch, source);
        if (source->kind != SOURCE_PARAGRAPHS)
            TRY(check_columns(pass));
        for (size_t i = 0; i < batch->count && wants_more(pass); i++)
            TRY(take_item(pass, &batch->items[i]));
        AUTO_FREE char *detail = text_printf("%zu rows", pass->counts->rows + pass->rows);
        const double done = (double)pass->files_before + input_fraction(source->input);
        if (shows_progress)
            progress_update(progress, done / (double)pass->file_count, detail);
    } while (batch->count > 0 && wants_more(pass));
    if (pass->is_within_text)
        TRY(end_text(pass));
    progress_clear(progress);
    notes_warn(&pass->notes, pass->file);
    if (pass->rows == 0)
        return REFUSE("%s has no row that can be used; %s", pass->file,
                      pass->notes.counts[NOTE_DROPPED] + pass->notes.counts[NOTE_CUT_ALIKE]
                          ? "raise --max-length"
                          : "check the file");
    if (pass->request->group_by && !pass->has_groups)
        return REFUSE("%s has no row with a value for '%s'; mend --group-by, or leave it out to "
                      "make each file a group",
                      pass->file, pass->request->group_by);
    return STATUS_OK;
}

static int read_file(struct file_pass *pass, const char *path, struct progress *progress)
{
    const struct data_request *request = pass->request;
    struct record_source source;
    if (request->purpose == DATA_EVALUATE && pass->files_before > 0)
        batch_forget_loss(pass->batch);
    int status = source_open(path, request->settings, &pass->batch->rules,
                             pass->reader->mode == DATASET_WHOLE_ROWS, &source);
    source.tokenizer = tokenizer_kind_in(request->model_dir);
    if (status == STATUS_OK)
        status = read_source(pass, &source, progress);
    progress_clear(progress);
    if (pass->batch->rules.loss != LOSS_SFT)
        pass->counts->loss = pass->batch->rules.loss;
    pass->counts->rows += pass->rows;
    pass->counts->rows_cut += pass->notes.counts[NOTE_CUT];
    pass->counts->rows_dropped += pass->notes.counts[NOTE_DROPPED];
    pass->counts->pairs_alike +=
        pass->notes.counts[NOTE_EQUAL_SIDES] + pass->notes.counts[NOTE_CUT_ALIKE];
    pass->counts->rows_skipped += pass->notes.skipped;
    pass->counts->rows_unwanted += pass->notes.counts[NOTE_UNWANTED];
    pass->counts->rows_empty += pass->notes.counts[NOTE_EMPTY_TEXT];
    pass->counts->rows_with_surrogates += pass->notes.counts[NOTE_SURROGATES];
    struct dataset_summary *summary = pass->reader->summary;
    if (pass->notes.skipped > 0 && summary && !summary->skip_reasons)
        summary->skip_reasons =
            intern_text(span_trim_start(string_span(pass->notes.skip_reasons)).data);
    source_close(&source);
    token_list_free(&pass->window);
    notes_free(&pass->notes);
    return status;
}

/* A wrong last path should not have to wait for the files before it. */
static int list_files(const struct data_request *request, json_t *lists, size_t *count)
{
    for (size_t i = 0; i < request->paths.count; i++) {
        const char *path = request->paths.at[i];
        json_t *files = NULL;
        TRY(dataset_files(path, request->purpose == DATA_EVALUATE, &files));
        *count += json_array_size(files);
        json_array_append_new(lists, files);
    }
    return STATUS_OK;
}

/* The files of one folder share --max-tokens. */
static int read_files(struct file_pass *start, const json_t *files, struct progress *progress)
{
    size_t tokens = 0;
    bool is_done = false;
    for (size_t i = 0; i < json_array_size(files) && !is_done; i++) {
        struct file_pass pass = *start;
        pass.files_before += i;
        pass.tokens = tokens;
        TRY(read_file(&pass, json_string_value(json_array_get(files, i)), progress));
        tokens = pass.tokens;
        is_done = pass.is_done;
    }
    start->files_before += json_array_size(files);
    return STATUS_OK;
}

int dataset_read(const struct data_request *request, const struct dataset_reader *reader,
                 struct dataset_counts *counts)
{
    *counts = (struct dataset_counts){0};
    if (request->max_length == 1)
        return REFUSE("rows of 1 token have nothing to predict; raise --max-length");
    json_auto_t *columns = NULL, *lists = json_array(), *metadata = json_object();
    json_auto_t *ignored = columns_ignored(request->settings->ignore_fields);
    struct file_pass pass = {request, reader, counts, .carried = NO_TOKEN, .metadata = metadata};
    TRY(list_files(request, lists, &pass.file_count));
    TRY(columns_parse(request->settings->columns, &columns));
    AUTO_FREE char *group_key = request->group_by ? members_key(span_of(request->group_by)) : NULL;
    const struct row_rules rules = {.columns = columns,
                                    .group_key = group_key,
                                    .ignored = ignored,
                                    .markup_is_text = text_equal(request->settings->markup, "text"),
                                    .only_text = reader->mode == DATASET_RAW_TEXT,
                                    .answer_optional = request->purpose == DATA_TRACE,
                                    .keep_json = reader->mode == DATASET_WHOLE_ROWS,
                                    .only_looks = reader->prints || request->purpose == DATA_TRACE};
    struct record_batch batch;
    batch_start(&batch, request, rules);
    struct progress progress = progress_start("tokenizing");
    int status = STATUS_OK;
    pass.batch = &batch;
    for (; status == STATUS_OK && pass.source_index < json_array_size(lists); pass.source_index++)
        status = read_files(&pass, json_array_get(lists, pass.source_index), &progress);
    batch_free(&batch);
    if (reader->summary)
        reader->summary->metadata = intern_json(metadata);
    else if (status == STATUS_OK)
        notes_warn_of_metadata(metadata);
    return status;
}
