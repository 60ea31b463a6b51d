/* One shard with the adapter added to its weights. */
#pragma once

#include "optim/adapter/file.h"
#include "proto/progress.h"

struct merge {
    struct adapter_file *source;
    struct progress progress;
    uint64_t bytes_done, bytes_total;
    double update_squares, error_squares; /* of scale B A, and of what rounding did to it */
};

/* How many of a shard's tensors the adapter changes. */
int merge_count_changes(const struct adapter *adapter, const char *shard_path, size_t *count);

/* Copies a file. With `is_shard`, each adapted weight W becomes W + scale B A, in W's own type. */
int merge_file(struct merge *merge, const char *from_path, const char *to_path, bool is_shard);
