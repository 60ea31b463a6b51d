/* Llama's architecture, which SmolLM2 and many others have too. */
#include "proto/model/families/parts/parts.h"

static void read_config(const struct section *text, struct shape *shape)
{
    section_require(text, "{\"attention_bias\": false, \"mlp_bias\": false}");
    read_basics(text, shape);
    read_grouped_attention(text, shape);
    read_rotary(text, shape, ROTATE_WHOLE_HEADS);
    shape->dense_layers = shape->layers;
    shape->dense_width = section_width(text, "intermediate_size");
}

const struct family LLAMA = {
    .name = "llama",
    .model_types = (const char *const[]){"llama", NULL},
    .read_config = read_config,
    .idle_keys = (const char *const[]){"is_llama_config", "pretraining_tp", NULL},
    .default_targets = QKVO_ROLES | MLP_ROLES,
    .portable_targets = QKVO_ROLES | MLP_ROLES,
    .sglang_targets = QKVO_ROLES | MLP_ROLES,
    .vllm_targets = QKVO_ROLES | VLLM_FEED_TARGETS,
    .gguf = {"llama", GGUF_TARGETS, .pairs_halves = true},
};
