#include "reader/encode/prompts.h"

#include "reader/dataset/files/json_rows.h"
#include "reader/dataset/rows/row.h"
#include "reader/encode/questions.h"
#include "reader/generate/asking.h"

#include <ctype.h>
#include <fnmatch.h>

enum { PROMPT_LIMIT = 1024, TOKEN_LIMIT = 1 << 20, TURN_TOKENS = 512 };

struct prompts {
    const struct job *job;
    struct tokenizer *tokenizer; /* may be NULL if all are ids */
    struct asker asker;
    struct token_writer *writer;
    json_t *given, *references;
    size_t tokens;
};

static int add_row(struct prompts *self, const char *given, const struct token_list *row)
{
    const size_t vocabulary = self->job->shape.vocabulary;
    for (size_t i = 0; i < row->length; i++)
        if ((size_t)row->ids[i] >= vocabulary)
            return REFUSE("a prompt has id %d, but the model's vocabulary is %zu; use this model's "
                          "tokenizer",
                          row->ids[i], vocabulary);
    if (row->length == 0)
        return REFUSE("a prompt is empty, and this model has no first token to go on from; give "
                      "some text");
    const size_t context = self->job->model.context_length;
    if (context && row->length > context)
        return REFUSE("a prompt has %zu tokens, and the model was made for %zu; shorten it, or if "
                      "more is meant, raise max_position_embeddings in its config.json",
                      row->length, context);
    self->tokens += row->length;
    if (json_array_size(self->given) == PROMPT_LIMIT || self->tokens > TOKEN_LIMIT)
        return REFUSE("the limit is %d prompts, of %d tokens in all; give fewer at a time%s",
                      PROMPT_LIMIT, TOKEN_LIMIT,
                      self->job->settings.data.count ? ", or --rows N" : "");
    json_array_append_new(self->given, json_string(given));
    return token_writer_add(self->writer, row->ids, row->labels, row->length, 0, 0, PLAIN_ROW);
}

static int add_ids(struct prompts *self, const char *list)
{
    AUTO_TOKEN_LIST struct token_list row = {0};
    for (const char *at = list;; at++) {
        char *end = NULL;
        at += strspn(at, " ");
        const unsigned long id = strtoul(at, &end, 10);
        end += strspn(end, " ");
        if (!isdigit((unsigned char)*at) || id > INT32_MAX || (*end && *end != ','))
            return REFUSE("--prompt-ids '%.*s' is not a list of token ids; write it as 1,2,3",
                          SPAN_QUOTE(span_of(list)));
        token_list_add(&row, (int32_t)id);
        if (!*(at = end))
            return add_row(self, list, &row);
    }
}

static int add_text(struct prompts *self, const char *text)
{
    const struct settings *settings = &self->job->settings;
    AUTO_TOKEN_LIST struct token_list row = {0};
    if (settings->chat) {
        AUTO_CONVERSATION struct conversation chat = {0};
        asker_begin_chat(&self->asker, &chat);
        conversation_add_text(&chat, ROLE_USER, span_of(text));
        TRY(asker_prompt(&self->asker, &chat, &row));
    } else {
        int32_t start = NO_TOKEN;
        TRY(tokenizer_text_start(self->tokenizer, &start));
        if (start != NO_TOKEN)
            token_list_add(&row, start);
        TRY(tokenizer_encode(self->tokenizer, span_of(text), &row));
    }
    return add_row(self, text, &row);
}

static bool is_json_row(struct text_span line)
{
    json_auto_t *value = NULL;
    return span_starts(line, "{") && value_parse(line, &value, NULL) == STATUS_OK;
}

/* Whether the line names several columns, and those of a dataset among them. */
static bool is_header(struct text_span line)
{
    AUTO_FREE char *cells = members_key(line);
    json_auto_t *names = json_object();
    char *rest = cells;
    for (char *cell = NULL; (cell = strsep(&rest, ",;\t|"));) {
        cell += strspn(cell, " \"");
        for (char *end = cell + strlen(cell); end > cell && strchr(" \"", end[-1]);)
            *--end = '\0';
        json_object_set_nocheck(names, cell, json_true());
    }
    return json_object_size(names) > 1 && row_has_shape(names, false);
}

static int refuse_dataset(const struct input *input)
{
    return REFUSE(
        "%s, line %zu: this is a dataset, whose rows would be sent answers and all; give it "
        "to --data, or write one prompt on each line, or give JSON to --prompt",
        input_name(input), input_line(input));
}

static int check_not_dataset(struct input *input)
{
    struct text_span head;
    TRY(input_peek(input, &head));
    const bool is_table = fnmatch("*.[ct]sv?(.gz|.zst|.xz|.bz2)", input_inner_name(input),
                                  FNM_EXTMATCH | FNM_CASEFOLD) == 0;
    return is_table || json_rows_recognise(head) || is_header(span_line(span_trim_start(head)))
               ? refuse_dataset(input)
               : STATUS_OK;
}

static int add_lines(struct prompts *self, struct input *input)
{
    TRY(check_not_dataset(input));
    for (;;) {
        struct text_span rest;
        TRY(input_peek(input, &rest));
        const struct text_span line = span_line(rest), prompt = span_trim(line);
        if (!line.length)
            return STATUS_OK;
        if (line.length > MAX_ROW_BYTES)
            return input_refuse_long_row(input);
        if (utf8_valid_length(line) < line.length || memchr(line.data, 0, line.length))
            return REFUSE("%s, line %zu is not UTF-8 text; save the file as UTF-8",
                          input_name(input), input_line(input));
        if (is_json_row(prompt))
            return refuse_dataset(input);
        AUTO_FREE char *text = text_printf("%.*s", (int)prompt.length, prompt.data);
        if (prompt.length)
            TRY(add_text(self, text));
        input_skip(input, line.length);
    }
}

static int add_file(struct prompts *self, const char *path)
{
    struct input *input = NULL;
    TRY(input_open(path, &(struct dataset_settings){0}, &input));
    const int status = add_lines(self, input);
    input_close(input);
    if (status == STATUS_OK && !json_array_size(self->given))
        return REFUSE("%s has no prompt; write one on each line", path);
    return status;
}

static struct size_list end_tokens(const struct prompts *self)
{
    const struct size_list configured = self->job->model.eos_token_ids;
    int32_t ids[MAX_END_TOKENS];
    const size_t count = self->tokenizer ? tokenizer_end_tokens(self->tokenizer, ids) : 0;
    AUTO_FREE size_t *all = allocate(configured.count + count, sizeof *all);
    for (size_t i = 0; i < configured.count + count; i++)
        all[i] = i < configured.count ? configured.at[i] : (size_t)ids[i - configured.count];
    return intern_sizes(all, configured.count + count);
}

static int add_question(void *context, const struct question *question)
{
    struct prompts *self = context;
    json_array_append(self->references, question->reference);
    return add_row(self, question->text, &question->prompt);
}

static int add_all(struct prompts *self)
{
    const struct settings *settings = &self->job->settings;
    if (settings->converses) /* tries the chat format before anyone types */
        return add_text(self, "Hello");
    if (settings->data.count)
        return questions_visit(self->job, self->tokenizer, end_tokens(self), add_question, self);
    for (size_t i = 0; i < settings->prompt_ids.count; i++)
        TRY(add_ids(self, settings->prompt_ids.at[i]));
    for (size_t i = 0; i < settings->prompt.count; i++)
        TRY(add_text(self, settings->prompt.at[i]));
    const char *path = settings->prompt_file;
    return path ? add_file(self, path) : STATUS_OK;
}

static int check_reach(const struct prompts *self, size_t reach)
{
    const size_t context = self->job->model.context_length;
    const size_t top_k = self->job->shape.index_top_k;
    if (top_k && reach > top_k + 1)
        return REFUSE(
            "a prompt and its answer may reach %zu tokens, and beyond its index_topk of %zu this "
            "model's indexer would choose among keys, which is not implemented; lower "
            "--max-tokens, "
            "or shorten the prompt",
            reach, top_k);
    if (context && reach > context)
        warning("a prompt and its answer may reach %zu tokens, and the model was made for %zu",
                reach, context);
    return STATUS_OK;
}

static int write_prompts(struct prompts *self, const char *path, struct job_dataset *facts)
{
    const struct settings *settings = &self->job->settings;
    struct token_totals totals;
    TRY(token_writer_open(path, &self->writer));
    TRY(token_writer_finish(self->writer, add_all(self), &totals));
    TRY(check_reach(self, settings->converses ? job_context_tokens(self->job)
                                              : totals.longest + settings->max_tokens));
    if (settings->converses) /* the plan is for a turn of this length; a longer takes more sweeps */
        totals.tokens = totals.longest = size_min(TURN_TOKENS, job_context_tokens(self->job));
    AUTO_FREE char *fingerprint = text_printf("%016jx", (uintmax_t)totals.fingerprint);
    *facts = (struct job_dataset){
        .purpose = PURPOSE_INPUT,
        .fingerprint = intern_text(fingerprint),
        .rows = totals.rows,
        .tokens = totals.tokens,
        .longest = totals.longest,
        .prompts = intern_json(self->given),
        .references = settings->data.count ? intern_json(self->references) : NULL,
        .end_token_ids = settings->ignore_eos ? (struct size_list){0} : end_tokens(self),
        .tokenizer = self->tokenizer};
    return STATUS_OK;
}

int prompts_prepare(const struct job *job, const char *path, struct job_dataset *facts)
{
    json_auto_t *given = json_array(), *references = json_array();
    struct prompts self = {.job = job, .given = given, .references = references};
    const char *folder = job->model.tokenizer_folder;
    const bool may_be_ids = job->settings.prompt_ids.count || job->settings.data.count;
    if (!may_be_ids || tokenizer_kind_in(folder) != TOKENIZER_NONE)
        TRY(tokenizer_open(folder, &self.tokenizer));
    self.asker = asker_open(job, self.tokenizer);
    const int status = write_prompts(&self, path, facts);
    asker_close(&self.asker);
    tokenizer_close(self.tokenizer);
    return status;
}
