#include "proto/cli/config_file.h"

#include "proto/formats/versions.h"
#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"

#include <glib.h>
#include <yaml.h>

struct config_reader {
    const char *path;
    yaml_parser_t parser;
    yaml_event_t event;
};

static size_t line_of(const struct config_reader *self)
{
    return self->event.start_mark.line + 1;
}

static int next_event(struct config_reader *self)
{
    yaml_event_delete(&self->event);
    const yaml_parser_t *parser = &self->parser;
    if (yaml_parser_parse(&self->parser, &self->event))
        return STATUS_OK;
    if (parser->error == YAML_READER_ERROR)
        return REFUSE("%s, byte %zu: %s; save it as UTF-8 text", self->path, parser->problem_offset,
                      parser->problem);
    return REFUSE("%s, line %zu: %s; write each flag as 'name: value', indent with spaces, and put "
                  "quotes around a value with ': ' in it",
                  self->path, parser->problem_mark.line + 1,
                  parser->problem ? parser->problem : "it cannot be read");
}

static int take_text(const struct config_reader *self, const char *wanted, const char **text)
{
    const yaml_event_t *event = &self->event;
    if (event->type != YAML_SCALAR_EVENT)
        return REFUSE("%s, line %zu: %s belongs here, not %s; write it as it is typed after a flag",
                      self->path, line_of(self), wanted,
                      event->type == YAML_ALIAS_EVENT           ? "an alias"
                      : event->type == YAML_MAPPING_START_EVENT ? "further keys"
                                                                : "a list");
    *text = (const char *)event->data.scalar.value;
    if (!g_utf8_validate(*text, (gssize)event->data.scalar.length, NULL))
        return REFUSE("%s, line %zu: it has a character that no flag can hold; remove it",
                      self->path, line_of(self));
    return STATUS_OK;
}

static int add_value(const struct config_reader *self, json_t *values)
{
    const char *text = NULL;
    TRY(take_text(self, "a value", &text));
    const bool is_null = self->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                         (!text[0] || text_equal(text, "~") || !g_ascii_strcasecmp(text, "null"));
    if (!is_null)
        json_array_append_new(values, json_string(text));
    return STATUS_OK;
}

static int read_entry(struct config_reader *self, json_t *entries)
{
    const char *written = NULL;
    TRY(take_text(self, "a flag's name", &written));
    AUTO_FREE char *key = text_printf("%s", written + (strncmp(written, "--", 2) ? 0 : 2));
    const json_t *earlier = json_object_get(entries, g_strdelimit(key, "_", '-'));
    if (earlier)
        return REFUSE("%s, line %zu: '%.100s' is also on line %zu; keep one, with a list if it has "
                      "several values",
                      self->path, line_of(self), key, field_size(earlier, "line"));
    const size_t line = line_of(self);
    TRY(next_event(self));
    json_t *values = json_array();
    json_object_set_new(entries, key,
                        json_pack("{s:I, s:o}", "line", (json_int_t)line, "values", values));
    if (self->event.type != YAML_SEQUENCE_START_EVENT)
        return add_value(self, values);
    for (;;) {
        TRY(next_event(self));
        if (self->event.type == YAML_SEQUENCE_END_EVENT)
            return STATUS_OK;
        TRY(add_value(self, values));
    }
}

/* By events, so that nesting is refused before it costs anything. */
static int read_entries(struct config_reader *self, json_t *entries)
{
    do
        TRY(next_event(self));
    while (self->event.type == YAML_STREAM_START_EVENT ||
           self->event.type == YAML_DOCUMENT_START_EVENT);
    if (self->event.type != YAML_MAPPING_START_EVENT)
        return REFUSE("%s has no flags; write one on each line, such as 'rank: 8', with a space "
                      "after the colon",
                      self->path);
    for (;;) {
        TRY(next_event(self));
        if (self->event.type == YAML_MAPPING_END_EVENT)
            break;
        TRY(read_entry(self, entries));
    }
    TRY(next_event(self)); /* the document's end */
    TRY(next_event(self));
    if (self->event.type != YAML_STREAM_END_EVENT)
        return REFUSE("%s, line %zu: a second document begins; keep one", self->path,
                      line_of(self));
    return STATUS_OK;
}

int config_file_read(const char *path, json_t **entries)
{
    *entries = json_object();
    AUTO_FREE char *data = NULL;
    size_t bytes = 0;
    TRY(file_load(path, CONFIG_LIMIT_BYTES, &data, &bytes));
    struct config_reader self = {.path = path};
    if (!yaml_parser_initialize(&self.parser))
        return FAIL("there is no memory to read %s", path);
    yaml_parser_set_input_string(&self.parser, (const unsigned char *)data, bytes);
    const int status = read_entries(&self, *entries);
    yaml_event_delete(&self.event);
    yaml_parser_delete(&self.parser);
    TRY(status);
    const json_t *version =
        json_object_get(json_object_get(*entries, CONFIG_VERSION_KEY), "values");
    TRY(format_check_text(path, json_string_value(json_array_get(version, 0)), CONFIG_FORMAT));
    json_object_del(*entries, CONFIG_VERSION_KEY);
    return STATUS_OK;
}

static int add_scalar(yaml_document_t *document, const char *text)
{
    const bool reads_as_null = text_equal(text, "~") || !g_ascii_strcasecmp(text, "null");
    return yaml_document_add_scalar(document, NULL, (yaml_char_t *)text, -1,
                                    reads_as_null || !text[0] ? YAML_SINGLE_QUOTED_SCALAR_STYLE
                                                              : YAML_ANY_SCALAR_STYLE);
}

static int add_node(yaml_document_t *document, const json_t *value)
{
    if (!json_is_array(value))
        return add_scalar(document, json_string_value(value));
    const int list = yaml_document_add_sequence(document, NULL, YAML_BLOCK_SEQUENCE_STYLE);
    for (size_t i = 0; i < json_array_size(value); i++)
        yaml_document_append_sequence_item(document, list,
                                           add_node(document, json_array_get(value, i)));
    return list;
}

static int take_output(void *text, unsigned char *data, size_t bytes)
{
    g_string_append_len(text, (const char *)data, (gssize)bytes);
    return 1;
}

int config_file_text(json_t *values, char **text)
{
    yaml_document_t document;
    yaml_emitter_t emitter;
    if (!yaml_emitter_initialize(&emitter) ||
        !yaml_document_initialize(&document, NULL, NULL, NULL, 1, 1))
        return FAIL("there is no memory to write YAML");
    const int root = yaml_document_add_mapping(&document, NULL, YAML_BLOCK_MAPPING_STYLE);
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (values, key, value)
        yaml_document_append_mapping_pair(&document, root, add_scalar(&document, key),
                                          add_node(&document, value));
    g_autoptr(GString) output = g_string_new(NULL);
    g_string_printf(output, CONFIG_VERSION_KEY ": %d\n", CONFIG_FORMAT);
    yaml_emitter_set_output(&emitter, take_output, output);
    yaml_emitter_set_unicode(&emitter, 1);
    yaml_emitter_set_width(&emitter, -1);
    const bool is_written = yaml_emitter_dump(&emitter, &document); /* which frees the document */
    yaml_emitter_delete(&emitter);
    *text = text_printf("%s", output->str);
    return is_written ? STATUS_OK : FAIL("cannot write the flags as YAML");
}
