#include "tracer/bundle/trace_copy.h"

#include "proto/util/alloc.h"
#include "tracer/routing/format/checksums.h"
#include "tracer/routing/format/manifest.h"
#include "tracer/routing/format/writer.h"

#include <fnmatch.h>

/* With no writer, it only validates. */
static int copy_records(const struct trace *trace, struct trace_writer *writer)
{
    for (size_t layer = 0; layer < LAYER_LIMIT; layer++) {
        if (!trace->places[layer].tokens)
            continue;
        AUTO_RECORD struct routing_record record = {0};
        TRY(trace_read(trace, layer, &record));
        if (writer)
            TRY(trace_writer_add(writer, &record));
    }
    return STATUS_OK;
}

/* As with the manifest's keys, a tensor that we do not know is left out. */
static bool is_published(const char *name)
{
    return fnmatch("@(trained|loss|norms.+([0-9]))", name, FNM_EXTMATCH) == 0;
}

static int copy_token_values(const struct trace *trace, struct trace_writer *writer)
{
    const struct tensor_table *table = &trace->token_values;
    for (size_t i = 0; i < table->count; i++)
        if (is_published(table->entries[i].name))
            trace_writer_declare(writer, table->entries[i].name, trace->stored_tokens);
    for (size_t i = 0; i < writer->table.count; i++) {
        AUTO_FREE float *values = NULL;
        TRY(trace_read_values(trace, writer->table.entries[i].name, &values));
        TRY(trace_writer_put(writer, writer->table.entries[i].name, values));
    }
    return STATUS_OK;
}

static int copy_trace(const struct trace *trace, const char *out, bool keep_text)
{
    json_auto_t *manifest = manifest_to_publish(trace->manifest, keep_text);
    struct trace_writer writer;
    int status = trace_writer_open(&writer, out);
    if (status == STATUS_OK)
        status = copy_records(trace, &writer);
    if (status == STATUS_OK)
        status = copy_token_values(trace, &writer);
    TRY(trace_writer_finish(&writer, status, manifest));
    return checksums_write(out);
}

/* With no `out`, it only validates. */
static int publish(const char *folder, const char *out, bool keep_text)
{
    struct trace trace;
    int status = trace_open(folder, 0, &trace);
    if (status == STATUS_OK)
        status = out ? copy_trace(&trace, out, keep_text) : copy_records(&trace, NULL);
    trace_close(&trace);
    return status;
}

int traces_copy(const char *source, const char *out, bool keep_text, json_t *copies)
{
    json_auto_t *folders = json_array();
    TRY(trace_find(source, folders));
    for (size_t i = 0; i < json_array_size(folders); i++)
        TRY(publish(json_string_value(json_array_get(folders, i)), NULL, false));
    for (size_t i = 0; i < json_array_size(folders); i++) {
        const char *folder = json_string_value(json_array_get(folders, i));
        AUTO_FREE char *copy = text_printf("%s%s", out, folder + strlen(source));
        TRY(publish(folder, copy, keep_text));
        json_array_append_new(copies, json_string(copy));
    }
    return STATUS_OK;
}
