#include "optim/export/merge.h"

#include "proto/base.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { COPY_BYTES = 1 << 20 };

struct transfer {
    struct merge *merge;
    struct bulk_file from, to;
    struct tensor_table table;
    uint64_t offset; /* of the next byte, in both */
};

static void transfer_close(struct transfer *transfer)
{
    bulk_close(&transfer->from);
    bulk_close(&transfer->to);
    tensor_table_free(&transfer->table);
}

#define AUTO_TRANSFER __attribute__((cleanup(transfer_close)))

static bool is_adapted(const struct adapter *adapter, const struct tensor_entry *entry,
                       struct key *key)
{
    return key_of_weight(adapter->shape, entry->name, key) &&
           adapter_targets(&adapter->spec, key->layer, key->role);
}

int merge_count_changes(const struct adapter *adapter, const char *shard_path, size_t *count)
{
    AUTO_TRANSFER struct transfer shard = {0};
    TRY(bulk_open(&shard.from, shard_path, O_RDONLY));
    TRY(safetensors_read_table(shard.from.fd, shard_path, &shard.table));
    *count = 0;
    for (size_t i = 0; i < shard.table.count; i++) {
        const struct tensor_entry *entry = &shard.table.entries[i];
        struct key key;
        if (!is_adapted(adapter, entry, &key))
            continue;
        const struct extent extent = role_extent(adapter->shape, key.layer, key.role);
        if (entry->dtype < DTYPE_F32 || entry->dtype > DTYPE_F16 || entry->axis_count != 2 ||
            entry->axes[0] != extent.rows || entry->axes[1] != extent.columns)
            return REFUSE("%s: tensor %s has the wrong type or shape; run 'lazylora check'",
                          shard_path, entry->name);
        ++*count;
    }
    return STATUS_OK;
}

static int put(struct transfer *transfer, const void *data, size_t bytes)
{
    struct merge *merge = transfer->merge;
    TRY(bulk_write(&transfer->to, data, bytes, transfer->offset));
    transfer->offset += bytes;
    merge->bytes_done += bytes;
    progress_update(&merge->progress, (double)merge->bytes_done / (double)merge->bytes_total, "");
    return STATUS_OK;
}

static int copy_up_to(struct transfer *transfer, uint64_t end)
{
    AUTO_FREE void *data = allocate(size_min(COPY_BYTES, end - transfer->offset), 1);
    while (transfer->offset < end) {
        const size_t bytes = size_min(COPY_BYTES, end - transfer->offset);
        TRY(bulk_read(&transfer->from, data, bytes, transfer->offset));
        TRY(put(transfer, data, bytes));
    }
    return STATUS_OK;
}

/* update = scale b A, for one row b of B. */
static void row_update(float *restrict update, const float *b, const float *restrict a,
                       const struct adapter_spec *spec, size_t columns)
{
    memset(update, 0, columns * sizeof *update);
    for (size_t k = 0; k < spec->rank; k++) {
        const float weight = (float)spec->scale * b[k];
        for (size_t i = 0; i < columns; i++)
            update[i] += weight * a[k * columns + i];
    }
}

/* `room` has space for two rows of floats. Returns whether the new row is finite. */
static bool add_to_row(struct merge *merge, void *stored, enum dtype dtype, const float *update,
                       size_t columns, float *room)
{
    float *exact = room, *rounded = room + columns;
    dtype_to_float(exact, stored, dtype, columns);
    for (size_t i = 0; i < columns; i++)
        exact[i] += update[i];
    dtype_from_float(stored, exact, dtype, columns);
    dtype_to_float(rounded, stored, dtype, columns);
    for (size_t i = 0; i < columns; i++) {
        const double error = rounded[i] - exact[i];
        merge->update_squares += (double)update[i] * update[i];
        merge->error_squares += error * error;
    }
    return floats_are_finite(rounded, columns);
}

static int merge_tensor(struct transfer *transfer, const struct tensor_entry *entry, struct key key)
{
    struct adapter_file *source = transfer->merge->source;
    const struct adapter_spec *spec = &source->adapter.spec;
    AUTO_FREE float *a = NULL;
    AUTO_FREE float *b = NULL;
    key.factor = FACTOR_A;
    TRY(adapter_file_read_matrix(source, &key, &a));
    key.factor = FACTOR_B;
    TRY(adapter_file_read_matrix(source, &key, &b));

    const size_t rows = entry->axes[0], columns = entry->axes[1], row_bytes = entry->bytes / rows;
    const size_t rows_at_once = size_min(rows, divide_up(COPY_BYTES, row_bytes));
    AUTO_FREE char *stored = allocate(rows_at_once, row_bytes);
    AUTO_FREE float *update = allocate(columns, sizeof *update);
    AUTO_FREE float *room = allocate(2 * columns, sizeof *room);
    for (size_t first = 0; first < rows; first += rows_at_once) {
        const size_t count = size_min(rows_at_once, rows - first);
        TRY(bulk_read(&transfer->from, stored, count * row_bytes, transfer->offset));
        for (size_t row = 0; row < count; row++) {
            row_update(update, b + (first + row) * spec->rank, a, spec, columns);
            if (!add_to_row(transfer->merge, stored + row * row_bytes, entry->dtype, update,
                            columns, room))
                return FAIL("%s: row %zu of %s is not finite once merged; check the model and the "
                            "adapter's alpha",
                            transfer->from.path, first + row, entry->name);
        }
        TRY(put(transfer, stored, count * row_bytes));
    }
    return STATUS_OK;
}

static int merge_tensors(struct transfer *transfer)
{
    struct tensor_table *table = &transfer->table;
    TRY(safetensors_read_table(transfer->from.fd, transfer->from.path, table));
    tensor_table_sort_by_offset(table);
    for (size_t i = 0; i < table->count; i++) {
        struct key key;
        if (!is_adapted(&transfer->merge->source->adapter, &table->entries[i], &key))
            continue;
        TRY(copy_up_to(transfer, table->entries[i].offset));
        TRY(merge_tensor(transfer, &table->entries[i], key));
    }
    return STATUS_OK;
}

int merge_file(struct merge *merge, const char *from_path, const char *to_path, bool is_shard)
{
    AUTO_TRANSFER struct transfer transfer = {.merge = merge};
    TRY(bulk_open(&transfer.from, from_path, O_RDONLY));
    struct stat facts;
    if (fstat(transfer.from.fd, &facts) != 0)
        return FAIL("cannot examine %s: %m", from_path);
    TRY(bulk_create(&transfer.to, to_path));
    if (is_shard)
        TRY(merge_tensors(&transfer));
    TRY(copy_up_to(&transfer, (uint64_t)facts.st_size));
    return bulk_flush(&transfer.to);
}
