#include "reader/generate/transcript.h"

#include "proto/util/files.h"
#include "proto/util/folders.h"
#include "proto/util/output.h"
#include "reader/generate/side_by_side.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { DEFAULT_COLUMNS = 100, FEWEST_COLUMNS = 23, DIVIDER_COLUMNS = 3 };

int transcript_open(struct transcript *self, const struct job *job)
{
    *self = (struct transcript){&job->settings, job->datasets, .copies = job_compared_models(job)};
    if (!job->dataset_count || !self->facts->prompts)
        return REFUSE("%s is not a prepared generate job", job->folder);
    if (self->facts->tokenizer)
        TRY(tokenizer_open(job->model.tokenizer_folder, &self->tokenizer));
    self->prompts = json_copy(self->facts->prompts);
    self->most_tokens = job->settings.max_tokens;
    self->count = self->facts->rows * self->copies;
    self->answers = allocate(self->count, sizeof *self->answers);
    for (size_t i = 0; i < self->count; i++)
        self->answers[i] = answer_new();
    return STATUS_OK;
}

static json_t *prompt_of(const struct transcript *self, size_t prompt)
{
    return json_array_get(self->prompts, prompt);
}

static void print_text(struct text_span text)
{
    g_autoptr(GString) printable = g_string_new(NULL);
    string_add_printable(printable, text);
    fputs(printable->str, stdout);
}

static void print_heading(const struct transcript *self, size_t prompt)
{
    fputs(prompt ? "\n> " : "> ", stdout);
    print_text(span_of(json_string_value(prompt_of(self, prompt))));
    putchar('\n');
}

static void print_reference(const struct transcript *self, size_t prompt)
{
    const char *reference = json_string_value(json_array_get(self->facts->references, prompt));
    if (!reference)
        return;
    fputs("[reference] ", stdout);
    print_text(span_of(reference));
    putchar('\n');
}

static bool streams(const struct transcript *self)
{
    return self->copies == 1 && !self->settings->json;
}

static void stream(struct transcript *self)
{
    for (; self->streaming < self->count; self->streaming++) {
        const struct answer_text *answer = &self->answers[self->streaming];
        if ((self->count > 1 || self->facts->references) && !self->has_heading)
            print_heading(self, self->streaming);
        print_text(span_after(string_span(answer->text), self->streamed_bytes));
        self->has_heading = !answer->has_ended;
        self->streamed_bytes = answer->has_ended ? 0 : answer->text->len;
        if (!answer->has_ended)
            break;
        putchar('\n');
        print_reference(self, self->streaming);
    }
}

static void extend(const struct transcript *self, struct answer_text *answer, int32_t id)
{
    const bool is_end = size_list_has(self->facts->end_token_ids, (size_t)id);
    json_array_append_new(answer->ids, json_integer(id));
    if (!self->tokenizer || !is_end)
        answer_spell(answer, self->tokenizer, id, self->settings->chat);
    if (is_end || json_array_size(answer->ids) == self->most_tokens)
        answer_end(answer);
}

static int add_ids(struct transcript *self, const json_t *ids)
{
    if (json_array_size(ids) != self->count)
        return REFUSE("a line of the input does not have the \"ids\" of %zu answers", self->count);
    for (size_t i = 0; i < self->count; i++)
        if (json_is_integer(json_array_get(ids, i)))
            extend(self, &self->answers[i], (int32_t)json_integer_value(json_array_get(ids, i)));
    if (streams(self))
        stream(self);
    return output_flush();
}

/* An earlier log stays until there is a line to put in its place. */
int transcript_read_sweep(struct transcript *self, FILE *sweeps, bool *has_ended)
{
    const char *path = self->settings->log;
    AUTO_FREE char *line = NULL;
    *has_ended = getline(&line, &(size_t){0}, sweeps) <= 0 || !strchr(line, '\n');
    if (*has_ended)
        return STATUS_OK;
    json_auto_t *sweep = json_loads(line, 0, NULL);
    TRY(add_ids(self, json_object_get(sweep, "ids")));
    if (path && !self->log && (self->log = fopen(path, "we"))) {
        g_autofree char *parent = g_path_get_dirname(path);
        folder_sync(parent); /* which a device's folder may refuse */
    }
    if (path && (!self->log || fputs(line, self->log) == EOF))
        return file_cannot_write(path);
    return path ? file_push(self->log, path) : STATUS_OK;
}

static json_t *describe(const struct transcript *self, const struct answer_text *answer)
{
    json_t *object = json_pack("{s:O}", "ids", answer->ids);
    if (!self->settings->prompt_ids.count)
        json_object_set_new(object, "text", json_stringn(answer->text->str, answer->text->len));
    if (!answer->has_ended)
        json_object_set_new(object, "unfinished", json_true());
    return object;
}

static void print_json(const struct transcript *self, size_t prompt)
{
    const struct answer_text *answers = &self->answers[prompt * self->copies];
    json_auto_t *line = self->copies == 1
                            ? describe(self, answers)
                            : json_pack("{s:o, s:o}", "base", describe(self, &answers[0]),
                                        "adapter", describe(self, &answers[1]));
    if (!self->settings->prompt_ids.count)
        json_object_set(line, "prompt", prompt_of(self, prompt));
    json_object_set(line, "reference", json_array_get(self->facts->references, prompt));
    json_dumpf(line, stdout, JSON_COMPACT);
    putchar('\n');
}

static void print_comparison(const struct transcript *self, size_t prompt)
{
    struct winsize terminal = {0};
    const bool is_known =
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal) == 0 && terminal.ws_col >= FEWEST_COLUMNS;
    const size_t width =
        (size_t)((is_known ? terminal.ws_col : DEFAULT_COLUMNS) - DIVIDER_COLUMNS) / 2;
    g_autoptr(GString) base = g_string_new(NULL), adapted = g_string_new(NULL),
                       table = g_string_new(NULL);
    string_add_printable(base, string_span(self->answers[2 * prompt].text));
    string_add_printable(adapted, string_span(self->answers[2 * prompt + 1].text));
    side_by_side(table, span_of("[base]"), span_of("[adapter]"), width);
    side_by_side(table, string_span(base), string_span(adapted), width);
    print_heading(self, prompt);
    fputs(table->str, stdout);
    print_reference(self, prompt);
}

static void print_rest(struct transcript *self)
{
    bool has_begun = false;
    for (size_t i = 0; i < self->count; i++)
        has_begun |= json_array_size(self->answers[i].ids) > 0;
    for (size_t prompt = 0; has_begun && prompt * self->copies < self->count; prompt++) {
        if (streams(self)) {
            answer_end(&self->answers[prompt]);
            stream(self);
        } else {
            (self->settings->json ? print_json : print_comparison)(self, prompt);
        }
    }
}

void transcript_begin_turn(struct transcript *self, const char *prompt, size_t most_tokens)
{
    json_array_set_new(self->prompts, 0, json_string(prompt));
    self->most_tokens = most_tokens;
    self->streaming = 0;
}

void transcript_end_turn(struct transcript *self)
{
    print_rest(self);
    answer_free(self->answers);
    *self->answers = answer_new();
}

void transcript_close(struct transcript *self)
{
    print_rest(self);
    if (self->log)
        fclose(self->log);
    json_decref(self->prompts);
    for (size_t i = 0; i < self->count; i++)
        answer_free(&self->answers[i]);
    free(self->answers);
    tokenizer_close(self->tokenizer);
}
