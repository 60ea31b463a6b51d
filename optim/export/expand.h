/* The formats that are PEFT's folders: tensors get the names, and routed experts the copies, that
   the consumer expects. */
#pragma once

#include "optim/adapter/file.h"
#include "optim/export/encoding.h"

struct expansion {
    struct adapter_file *source;
    struct export_encoding encoding;
    const char *model;      /* the base model's folder */
    const char *base_model; /* its fingerprint, for the seal; may be NULL */
};

/* Whether each routed expert gets tensors of its own, and no tensor holds several modules. */
bool expansion_numbers_experts(const struct adapter *adapter, enum export_format format);
/* Of the tensors' file, to within a few bytes a tensor. */
uint64_t expansion_bytes(const struct adapter *adapter, const struct export_encoding *encoding);
int expansion_write(const struct expansion *expansion, const char *folder);
