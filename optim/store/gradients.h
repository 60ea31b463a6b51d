/* One adapter's gradient for the step under way, in a scratch file that outlives the process.
   Each block has a fixed place there, after a checksum that only holds for its own step. */
#pragma once

#include "optim/adapter/blocks.h"
#include "optim/adapter/bulk.h"

struct gradients {
    const struct adapter *adapter;
    char *path;
    struct bulk_file file;
};

void gradients_init(struct gradients *gradients, const struct adapter *adapter, const char *scratch,
                    size_t index);
void gradients_free(struct gradients *gradients);
uint64_t gradients_bytes(const struct adapter *adapter);

/* Replaces one part. A value that is not finite is an error. */
int gradients_store(struct gradients *gradients, size_t step, size_t layer, size_t part,
                    const float *values);
int gradients_store_block(struct gradients *gradients, size_t step,
                          const struct adapter_block *block, const float *values);

/* Verifies every block, and gives the norm of each layer and of the whole. */
int gradients_measure(struct gradients *gradients, size_t step, double *layer_norms, double *norm);
/* After gradients_measure(). */
int gradients_read(struct gradients *gradients, size_t step, const struct adapter_block *block,
                   float *values);
/* Makes what has been stored last through a power cut. */
int gradients_sync(struct gradients *gradients);
