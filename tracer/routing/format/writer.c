#include "tracer/routing/format/writer.h"

#include "proto/util/alloc.h"
#include "proto/util/folders.h"

#include <unistd.h>

static int append(const struct staged_file *file, uint64_t *offset, const void *data, size_t bytes)
{
    TRY(file_write_at(file->fd, data, bytes, *offset, file->path));
    *offset += bytes;
    return STATUS_OK;
}

static int append_text(struct trace_writer *writer, const char *text)
{
    return append(&writer->manifest, &writer->manifest_bytes, text, strlen(text));
}

int trace_writer_open(struct trace_writer *writer, const char *folder)
{
    *writer =
        (struct trace_writer){.token_values_path = text_printf("%s/" TOKEN_VALUES_FILE, folder)};
    AUTO_FREE char *records = text_printf("%s/" RECORDS_FILE, folder);
    AUTO_FREE char *manifest = text_printf("%s/" MANIFEST_FILE, folder);
    TRY(folder_create(folder));
    TRY(staged_open(&writer->records, records));
    TRY(staged_open(&writer->manifest, manifest));
    unlink(records);
    return STATUS_OK;
}

int trace_writer_add(struct trace_writer *writer, const struct routing_record *record)
{
    const int32_t header[] = {(int32_t)record->layer, (int32_t)record->tokens,
                              (int32_t)record->top_k};
    const size_t bytes = 2 * record->tokens * record->top_k;
    TRY(append(&writer->records, &writer->records_bytes, header, sizeof header));
    TRY(append(&writer->records, &writer->records_bytes, record->ids, bytes));
    return append(&writer->records, &writer->records_bytes, record->weights, bytes);
}

int trace_writer_add_norms(struct trace_writer *writer, size_t layer, const float *norms,
                           size_t tokens)
{
    json_auto_t *array = json_array();
    for (size_t token = 0; token < tokens; token++) {
        json_t *norm = json_real(norms[token]);
        json_array_append_new(array, norm ? norm : json_null());
    }
    AUTO_FREE char *values = json_dumps(array, JSON_COMPACT | JSON_REAL_PRECISION(6));
    AUTO_FREE char *text = text_printf(
        "%s\n\"%zu\": %s", writer->has_norms ? "," : "{\"token_norms\": {", layer, values);
    writer->has_norms = true;
    return append_text(writer, text);
}

void trace_writer_declare(struct trace_writer *writer, const char *name, size_t tokens)
{
    tensor_table_add(&writer->table, name, text_equal(name, "trained") ? DTYPE_U8 : DTYPE_F32, 1,
                     &tokens);
}

int trace_writer_put(struct trace_writer *writer, const char *name, const float *values)
{
    struct staged_file *file = &writer->token_values;
    if (!file->path) {
        TRY(staged_open(file, writer->token_values_path));
        TRY(safetensors_write_table(file->fd, file->path, &writer->table));
    }
    const struct tensor_entry *entry = writer->table.entries;
    while (!text_equal(entry->name, name))
        entry++;
    if (entry->dtype == DTYPE_F32)
        return file_write_at(file->fd, values, entry->bytes, entry->offset, file->path);
    AUTO_FREE uint8_t *flags = allocate(entry->bytes, 1);
    for (size_t token = 0; token < entry->bytes; token++)
        flags[token] = values[token] != 0;
    return file_write_at(file->fd, flags, entry->bytes, entry->offset, file->path);
}

static int append_manifest(struct trace_writer *writer, const json_t *manifest)
{
    AUTO_FREE char *keys = json_dumps(manifest, JSON_EMBED | JSON_REAL_PRECISION(15));
    TRY(append_text(writer, writer->has_norms ? "},\n" : "{"));
    TRY(append_text(writer, keys ? keys : ""));
    return append_text(writer, "}\n");
}

int trace_writer_finish(struct trace_writer *writer, int status, const json_t *manifest)
{
    if (status == STATUS_OK)
        status = append_manifest(writer, manifest);
    status = staged_finish(&writer->manifest, status);
    if (writer->token_values.path)
        status = staged_finish(&writer->token_values, status);
    tensor_table_free(&writer->table);
    free(writer->token_values_path);
    return staged_finish(&writer->records, status);
}
