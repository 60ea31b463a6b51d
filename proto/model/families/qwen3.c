/* Qwen3: Llama with a norm on each head's q and k, dense or with softmax-routed experts. */
#include "proto/model/families/parts/parts.h"

static void read_attention(const struct section *text, struct shape *shape)
{
    section_require(text, "{\"use_sliding_window\": false, \"use_qk_norm\": true}");
    read_basics(text, shape);
    read_grouped_attention(text, shape);
    read_layer_types(text, shape, "full_attention", ATTENTION_GQA, 1);
    shape->norm_heads = HEADS_ALONE;
    shape->qkv_bias = shape->o_bias = section_switch_or(text, "attention_bias", false);
    read_rotary(text, shape, ROTATE_WHOLE_HEADS);
}

static void read_dense(const struct section *text, struct shape *shape)
{
    read_attention(text, shape);
    shape->dense_layers = shape->layers;
    shape->dense_width = section_width(text, "intermediate_size");
}

static void read_sparse(const struct section *text, struct shape *shape)
{
    read_attention(text, shape);
    read_softmax_experts(text, shape, "moe_intermediate_size");
    shape->renormalize = section_switch_or(text, "norm_topk_prob", false);
    read_dense_layers(text, shape);
}

static const char *const IDLE_KEYS[] = {"sliding_window", "max_window_layers", NULL};

const struct family QWEN3 = {
    .name = "qwen3",
    .model_types = (const char *const[]){"qwen3", NULL},
    .read_config = read_dense,
    .idle_keys = IDLE_KEYS,
    .defaults = "{\"head_dim\": 128, \"num_key_value_heads\": 32}",
    .may_be_quantized = true,
    .default_targets = QKVO_ROLES | MLP_ROLES,
    .portable_targets = QKVO_ROLES | MLP_ROLES,
    .sglang_targets = QKVO_ROLES | MLP_ROLES,
    .vllm_targets = QKVO_ROLES | VLLM_FEED_TARGETS,
    .gguf = {"qwen3", .targets = GGUF_TARGETS},
};

const struct family QWEN3_MOE = {
    .name = "qwen3_moe",
    .model_types = (const char *const[]){"qwen3_moe", NULL},
    .read_config = read_sparse,
    .idle_keys = IDLE_KEYS,
    .defaults = "{\"num_key_value_heads\": 4}",
    .may_be_quantized = true,
    .spellings = STACKED_IN_TRANSFORMERS,
    ORDINARY_TARGETS,
    .vllm_targets = QKVO_ROLES | VLLM_FEED_TARGETS,
    .gguf = {"qwen3moe", .targets = GGUF_TARGETS},
};
