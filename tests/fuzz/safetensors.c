/* Parts: a whole file; or a header, and its data. */
#include "reader/checkpoint/shard.h"
#include "tests/fuzz/harness/harness.h"

#include <fcntl.h>

static void read_tensor(int fd, const struct tensor_table *table, const struct tensor_entry *entry)
{
    REQUIRE(tensor_table_find(table, entry->name) == entry);
    REQUIRE(entry->offset >= table->data_offset && entry->offset <= table->file_bytes &&
            entry->bytes <= table->file_bytes - entry->offset);
    free(tensor_shape_text(entry->axis_count, entry->axes));
    if (!dtype_bytes(entry->dtype))
        return;
    AUTO_FREE float *values = allocate(tensor_values(entry), sizeof *values);
    MUST(tensor_read_floats(fd, "file", entry, 0, tensor_values(entry), values));
}

/* What was read can be written, and reads back the same. */
static void write_again(const struct tensor_table *table)
{
    struct tensor_table written = {.metadata = json_incref(table->metadata)}, read;
    for (size_t i = 0; i < table->count; i++) {
        const struct tensor_entry *entry = &table->entries[i];
        if (dtype_bytes(entry->dtype))
            tensor_table_add(&written, entry->name, entry->dtype, entry->axis_count, entry->axes);
    }
    AUTO_CLOSE int fd = open("copy", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    MUST(safetensors_write_table(fd, "copy", &written));
    MUST(safetensors_read_table(fd, "copy", &read));
    REQUIRE(read.count == written.count && read.header_hash == written.header_hash);
    for (size_t i = 0; i < read.count; i++)
        REQUIRE(read.entries[i].offset == written.entries[i].offset &&
                read.entries[i].bytes == written.entries[i].bytes);
    tensor_table_free(&written);
    tensor_table_free(&read);
}

void fuzz(const struct parts *input)
{
    if (input->count == 1)
        put_file("file", input->at[0]);
    else
        put_safetensors("file", input->at[0], input->at[1], 0);
    struct shard shard = {0};
    struct tensor_table table;
    if (accepted(shard_examine("file", &shard, &table))) {
        AUTO_CLOSE int fd = open("file", O_RDONLY | O_CLOEXEC);
        for (size_t i = 0; i < table.count; i++)
            read_tensor(fd, &table, &table.entries[i]);
        write_again(&table);
    }
    tensor_table_free(&table);
}
