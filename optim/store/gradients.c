#include "optim/store/gradients.h"

#include "optim/adapter/file.h"
#include "proto/run/paths.h"
#include "proto/util/alloc.h"
#include "proto/util/folders.h"

#include <fcntl.h>
#include <libgen.h>
#include <math.h>

static uint64_t record_offset(struct block_count before)
{
    return before.blocks * sizeof(uint64_t) + before.floats * sizeof(float);
}

void gradients_init(struct gradients *gradients, const struct adapter *adapter, const char *scratch,
                    size_t index)
{
    *gradients = (struct gradients){.adapter = adapter, .path = run_gradient_path(scratch, index)};
}

void gradients_free(struct gradients *gradients)
{
    bulk_close(&gradients->file);
    free(gradients->path);
}

uint64_t gradients_bytes(const struct adapter *adapter)
{
    return record_offset(adapter->total);
}

static int open_to_write(struct gradients *gradients)
{
    if (gradients->file.path && gradients->file.writable)
        return STATUS_OK;
    bulk_close(&gradients->file);
    AUTO_FREE char *folder = text_printf("%s", gradients->path);
    TRY(folder_create(dirname(folder)));
    return bulk_open(&gradients->file, gradients->path, O_WRONLY | O_CREAT);
}

int gradients_store_block(struct gradients *gradients, size_t step,
                          const struct adapter_block *block, const float *values)
{
    if (!floats_are_finite(values, block->count)) {
        AUTO_FREE char *name = block_tensor_name(gradients->adapter, block);
        return FAIL("step %zu, layer %zu: the gradient of %s is not finite, so nothing was "
                    "updated; verify the model with 'lazylora check --deep', or lower --lr",
                    step, block->layer, name);
    }
    TRY(open_to_write(gradients));
    const uint64_t checksum = block_checksum(block, step, values, block->count);
    const uint64_t offset = record_offset(block->before);
    TRY(bulk_write(&gradients->file, &checksum, sizeof checksum, offset));
    return bulk_write(&gradients->file, values, block->count * sizeof *values,
                      offset + sizeof checksum);
}

int gradients_store(struct gradients *gradients, size_t step, size_t layer, size_t part,
                    const float *values)
{
    const struct adapter *adapter = gradients->adapter;
    for (struct adapter_block block = block_first(adapter, layer, part);
         block_in_part(&block, layer, part); block_next(adapter, &block))
        TRY(gradients_store_block(gradients, step, &block, values + block.part_offset));
    return STATUS_OK;
}

int gradients_sync(struct gradients *gradients)
{
    if (!gradients->file.path || !gradients->file.writable)
        return STATUS_OK;
    TRY(bulk_flush(&gradients->file));
    AUTO_FREE char *folder = text_printf("%s", gradients->path);
    return folder_sync(dirname(folder));
}

int gradients_read(struct gradients *gradients, size_t step, const struct adapter_block *block,
                   float *values)
{
    uint64_t checksum = 0;
    const uint64_t offset = record_offset(block->before);
    TRY(bulk_read(&gradients->file, &checksum, sizeof checksum, offset));
    TRY(bulk_read(&gradients->file, values, block->count * sizeof *values,
                  offset + sizeof checksum));
    if (checksum != block_checksum(block, step, values, block->count))
        return FAIL("%s has a missing or damaged gradient for layer %zu of step %zu",
                    gradients->path, block->layer, step);
    return STATUS_OK;
}

static double sum_of_squares(const float *values, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (double)values[i] * values[i];
    return sum;
}

int gradients_measure(struct gradients *gradients, size_t step, double *layer_norms, double *norm)
{
    const struct adapter *adapter = gradients->adapter;
    bulk_close(&gradients->file);
    TRY(bulk_open(&gradients->file, gradients->path, O_RDONLY));
    AUTO_FREE float *values = allocate(BLOCK_FLOATS, sizeof *values);
    double total = 0;
    struct adapter_block block = block_first(adapter, 0, 0);
    for (size_t layer = 0; layer < adapter->shape->layers; layer++) {
        double sum = 0;
        for (; block.count && block.layer == layer; block_next(adapter, &block)) {
            TRY(gradients_read(gradients, step, &block, values));
            sum += sum_of_squares(values, block.count);
        }
        layer_norms[layer] = sqrt(sum);
        total += sum;
    }
    *norm = sqrt(total);
    return STATUS_OK;
}
