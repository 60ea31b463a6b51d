/* The tensors that llama.cpp's converter makes of a module's weight. It splits some and reorders
   others, and an adapter's B must follow its rows, and A its columns. */
#pragma once

#include "proto/model/tensors.h"

/* From an index in llama.cpp's tensor to the same in the checkpoint's. */
typedef size_t gguf_order(const struct shape *shape, size_t index);

struct gguf_part {
    const char *stem; /* "attn_q" */
    size_t rows;
    gguf_order *row, *column; /* NULL if nothing moves */
};

enum { GGUF_PART_LIMIT = 2 };

/* For a module that llama.cpp adapts. Returns how many there are. */
size_t gguf_parts(const struct shape *shape, size_t layer, enum role role,
                  struct gguf_part parts[static GGUF_PART_LIMIT]);
