/* The formats that are adapters: routed experts get the copies that the consumer expects. */
#pragma once

#include "optim/adapter/file.h"
#include "optim/export/consumers.h"

struct expansion {
    struct adapter_file *source;
    enum format format; /* peft or sglang */
    enum dtype dtype;
    const char *model; /* recorded as the base model */
};

/* Of both files, to within a few bytes a tensor. */
uint64_t expansion_bytes(const struct expansion *expansion);
int expansion_write(const struct expansion *expansion, const char *folder);
