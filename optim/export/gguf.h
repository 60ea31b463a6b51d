/* An adapter for llama.cpp, in version 3 of GGUF. Its graphs index both factors by the expert, and
   no two tensors may share bytes, so each expert has a copy of its group's. */
#pragma once

#include "optim/adapter/file.h"
#include "optim/export/encoding.h"

#define GGUF_ADAPTER_NAME "adapter.gguf"
#define GGUF_BASE_NAME "base.gguf" /* what the Modelfile and the card call the base model */

uint64_t gguf_bytes(const struct adapter *adapter, const struct export_encoding *encoding);
int gguf_write(struct adapter_file *source, const struct export_encoding *encoding,
               const char *folder);

/* Refuses a base for Ollama that a Modelfile could not hold. NULL is GGUF_BASE_NAME. */
int modelfile_check_base(const char *base);
int modelfile_write(const char *base, const char *folder);
