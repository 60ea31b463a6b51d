/* A model's folder with an adapter merged in. Shards that change are written anew, the others are
   symbolic links, and small files such as the config and the tokenizer are copies. */
#pragma once

#include "optim/adapter/file.h"

enum handling { HANDLING_LINK, HANDLING_COPY, HANDLING_MERGE };

struct model_file {
    char *name, *path;
    enum handling handling;
};

struct merged_model {
    struct adapter_file *source;
    struct model_file *files;
    size_t file_count, rewritten, linked;
    size_t changed_tensors;
    uint64_t bytes;        /* to write */
    double rounding_error; /* once written: relative to the adapter's whole update */
};

/* Reads only headers. `folders` is an array of paths. It must be freed even after a failure. */
int merged_model_plan(struct merged_model *model, struct adapter_file *source,
                      const json_t *folders);
int merged_model_write(struct merged_model *model, const char *folder);
void merged_model_free(struct merged_model *model);
