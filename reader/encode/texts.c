#include "reader/encode/texts.h"

#include "proto/formats/tokens.h"
#include "proto/util/alloc.h"
#include "proto/util/files.h"
#include "reader/tokenizer/tokenizer.h"

#include <stdio.h>

/* A row that was cut inside a character loses that character. */
static json_t *text_of(const struct tokenizer *tokenizer, const int32_t *ids, size_t count)
{
    g_autoptr(GString) text = g_string_new(NULL);
    int32_t start = NO_TOKEN;
    const bool has_start = tokenizer_text_start(tokenizer, &start) == STATUS_OK && ids[0] == start;
    for (size_t i = has_start; i < count; i++)
        tokenizer_spell(tokenizer, ids[i], text);
    json_t *value = NULL;
    for (size_t dropped = 0; !value && dropped < size_min(4, text->len); dropped++)
        value = json_stringn(text->str, text->len - dropped);
    return value ? value : json_null();
}

struct texts {
    const struct job *job;
    struct token_file data;
    struct tokenizer *tokenizer; /* NULL if the model has none that opens */
    FILE *out;
};

/* The ids, and after them the labels. The caller frees. */
static int read_row(const struct texts *self, size_t index, struct token_row *row, int32_t **ids)
{
    TRY(token_file_row(&self->data, index, row));
    *ids = allocate(2 * (size_t)row->length, sizeof **ids);
    return token_file_read(&self->data, row, *ids, *ids + row->length);
}

/* A token that is not whole characters is a list of its bytes. */
static json_t *spelling_of(const struct tokenizer *tokenizer, int32_t id)
{
    g_autoptr(GString) text = g_string_new(NULL);
    tokenizer_spell(tokenizer, id, text);
    json_t *whole = json_stringn(text->str, text->len);
    if (whole)
        return whole;
    json_t *bytes = json_array();
    for (size_t i = 0; i < text->len; i++)
        json_array_append_new(bytes, json_integer((unsigned char)text->str[i]));
    return bytes;
}

static int add_spellings(const struct texts *self, json_t *spellings)
{
    AUTO_FREE bool *is_spelled = allocate(self->job->shape.vocabulary, sizeof *is_spelled);
    for (size_t index = 0; self->tokenizer && index < self->data.totals.rows; index++) {
        struct token_row row;
        AUTO_FREE int32_t *ids = NULL;
        TRY(read_row(self, index, &row, &ids));
        for (const int32_t *id = ids; id < ids + row.length; id++) {
            if (is_spelled[*id])
                continue;
            AUTO_FREE char *key = text_printf("%d", *id);
            json_object_set_new(spellings, key, spelling_of(self->tokenizer, *id));
            is_spelled[*id] = true;
        }
    }
    return STATUS_OK;
}

static void write_line(const struct texts *self, const json_t *value)
{
    json_dumpf(value, self->out, JSON_ENCODE_ANY);
    fputc('\n', self->out);
}

static int write_lines(const struct texts *self, json_t *groups)
{
    const struct settings *settings = &self->job->settings;
    json_auto_t *head = json_pack(
        "{s:I, s:[], s:{}}", "groups",
        (json_int_t)(settings->group_by ? json_object_size(groups) : settings->data.count), "names",
        "spellings");
    const char *name;
    const json_t *number;
    json_object_foreach (groups, name, number)
        json_array_append_new(json_object_get(head, "names"), json_string(name));
    TRY(add_spellings(self, json_object_get(head, "spellings")));
    write_line(self, head);
    for (size_t index = 0; index < self->data.totals.rows; index++) {
        struct token_row row;
        AUTO_FREE int32_t *ids = NULL;
        TRY(read_row(self, index, &row, &ids));
        json_auto_t *text = row.label_bytes && self->tokenizer
                                ? text_of(self->tokenizer, ids, row.length)
                                : json_null();
        write_line(self, text);
    }
    return STATUS_OK;
}

int texts_write(const struct job *job, json_t *groups)
{
    AUTO_FREE char *source = job_dataset_path(job, 0), *path = run_path(job->folder, RUN_TEXTS);
    struct texts self = {.job = job};
    TRY(token_file_open(source, &self.data));
    /* Rows of ids need no tokenizer, and any other row has already proved it. */
    const int opened = tokenizer_open(job->model.tokenizer_folder, &self.tokenizer);
    if (opened == STATUS_FAILED) { /* by the disk */
        token_file_close(&self.data);
        return opened;
    }
    if (opened != STATUS_OK)
        self.tokenizer = NULL;
    self.out = fopen(path, "we");
    int status = self.out ? write_lines(&self, groups) : STATUS_OK;
    if (!self.out || fclose(self.out) != 0)
        status = file_cannot_write(path);
    tokenizer_close(self.tokenizer);
    token_file_close(&self.data);
    return status;
}
