/* The formats of an export, the engines that load them, and which targets each would apply. */
#pragma once

#include "optim/adapter/blocks.h"

enum export_format {
    FORMAT_PEFT,
    FORMAT_PEFT_REMOTE_CODE,
    FORMAT_GGUF,
    FORMAT_SGLANG,
    FORMAT_VLLM,
    FORMAT_MERGED,
    FORMAT_COUNT
};

const char *format_name(enum export_format format);
/* As --for names it, or NULL if it is not for one engine. */
const char *format_engine(enum export_format format);
/* By its own name or its engine's. FORMAT_COUNT if there is none. */
enum export_format format_named(const char *name);

/* A bit for each module of the layer that the format's consumer is known to apply. */
uint64_t format_roles(enum export_format format, const struct shape *shape, size_t layer);
/* Why the format cannot carry the adapter, or NULL if it can. The caller frees. */
char *format_obstacle(enum export_format format, const struct adapter *adapter);
/* Whether it can carry any adapter of this model. */
bool format_suits_model(enum export_format format, const struct shape *shape);
