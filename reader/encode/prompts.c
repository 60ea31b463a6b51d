#include "reader/encode/prompts.h"

#include "reader/chat/chat.h"
#include "reader/chat/template.h"
#include "reader/dataset/files/json_rows.h"
#include "reader/dataset/rows/row.h"

#include <ctype.h>
#include <fnmatch.h>

enum { PROMPT_LIMIT = 1024, TOKEN_LIMIT = 1 << 20 };

struct prompts {
    const struct job *job;
    struct tokenizer *tokenizer;    /* may be NULL if all are ids */
    struct chat_template *template; /* with a tokenizer.json */
    struct token_writer *writer;
    json_t *given;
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
        return REFUSE("the limit is %d prompts, of %d tokens in all; give fewer at a time",
                      PROMPT_LIMIT, TOKEN_LIMIT);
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

static int add_templated(struct prompts *self, const char *text)
{
    const char *system = self->job->settings.system;
    AUTO_CONVERSATION struct conversation chat = {0};
    if (system && system[0])
        conversation_add_text(&chat, ROLE_SYSTEM, span_of(system));
    conversation_add_text(&chat, ROLE_USER, span_of(text));
    __attribute__((cleanup(rendered_chat_free))) struct rendered_chat rendered = {0};
    TRY(template_render(self->template, &chat, &self->job->settings.dataset, true, &rendered));
    return rendered.left_out ? REFUSE("%s", rendered.left_out) : add_row(self, text, rendered.rows);
}

static int add_text(struct prompts *self, const char *text)
{
    const struct settings *settings = &self->job->settings;
    AUTO_TOKEN_LIST struct token_list row = {0};
    if (settings->chat && self->template)
        return add_templated(self, text);
    if (settings->chat) {
        TRY(chat_prompt(self->tokenizer, settings->system, text, &settings->dataset, &row));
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
        "%s, line %zu: this is a dataset, whose rows would be sent answers and all; write "
        "one prompt on each line, as jq -r .prompt does, or give JSON to --prompt",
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

static int add_all(struct prompts *self)
{
    const struct settings *settings = &self->job->settings;
    for (size_t i = 0; i < settings->prompt_ids.count; i++)
        TRY(add_ids(self, settings->prompt_ids.at[i]));
    for (size_t i = 0; i < settings->prompt.count; i++)
        TRY(add_text(self, settings->prompt.at[i]));
    const char *path = settings->prompt_file;
    return path ? add_file(self, path) : STATUS_OK;
}

static struct size_list end_tokens(const struct prompts *self)
{
    if (self->job->settings.ignore_eos)
        return (struct size_list){0};
    const struct size_list configured = self->job->model.eos_token_ids;
    int32_t ids[MAX_END_TOKENS];
    const size_t count = self->tokenizer ? tokenizer_end_tokens(self->tokenizer, ids) : 0;
    AUTO_FREE size_t *all = allocate(configured.count + count, sizeof *all);
    for (size_t i = 0; i < configured.count + count; i++)
        all[i] = i < configured.count ? configured.at[i] : (size_t)ids[i - configured.count];
    return intern_sizes(all, configured.count + count);
}

static int write_prompts(struct prompts *self, const char *path, struct job_dataset *facts)
{
    struct token_totals totals;
    TRY(token_writer_open(path, &self->writer));
    TRY(token_writer_finish(self->writer, add_all(self), &totals));
    const size_t context = self->job->model.context_length;
    const size_t top_k = self->job->shape.index_top_k;
    if (top_k && totals.longest + self->job->settings.max_tokens > top_k + 1)
        return REFUSE(
            "a prompt and its answer may reach %zu tokens, and beyond its index_topk of %zu this "
            "model's indexer would choose among keys, which is not implemented; lower "
            "--max-tokens, "
            "or shorten the prompt",
            (size_t)totals.longest + self->job->settings.max_tokens, top_k);
    if (context && totals.longest + self->job->settings.max_tokens > context)
        warning("a prompt and its answer may reach %zu tokens, and the model was made for %zu",
                (size_t)totals.longest + self->job->settings.max_tokens, context);
    *facts = (struct job_dataset){.purpose = PURPOSE_INPUT,
                                  .rows = totals.rows,
                                  .tokens = totals.tokens,
                                  .longest = totals.longest,
                                  .prompts = intern_json(self->given),
                                  .end_token_ids = end_tokens(self),
                                  .tokenizer = self->tokenizer};
    return STATUS_OK;
}

int prompts_prepare(const struct job *job, const char *path, struct job_dataset *facts)
{
    json_auto_t *given = json_array();
    struct prompts self = {.job = job, .given = given};
    const char *folder = job->model.tokenizer_folder;
    if (!job->settings.prompt_ids.count || tokenizer_kind_in(folder) != TOKENIZER_NONE)
        TRY(tokenizer_open(folder, &self.tokenizer));
    if (self.tokenizer && tokenizer_bpe(self.tokenizer))
        self.template = template_open(folder, self.tokenizer, job->chat_date);
    const int status = write_prompts(&self, path, facts);
    template_close(self.template);
    tokenizer_close(self.tokenizer);
    return status;
}
