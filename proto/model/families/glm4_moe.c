/* GLM-4.5 and its successors: grouped-query attention that turns half of a head, and DeepSeek's
   experts. */
#include "proto/model/families/parts/parts.h"

static void read_config(const struct section *text, struct shape *shape)
{
    read_basics(text, shape);
    read_grouped_attention(text, shape);
    shape->norm_heads = section_switch_or(text, "use_qk_norm", false) ? HEADS_ALONE : 0;
    shape->qkv_bias = section_switch_or(text, "attention_bias", false);
    read_rotary(text, shape, ROTATE_PART_OF_HEADS);
    read_sigmoid_experts(text, shape);
}

const struct family GLM4_MOE = {
    .name = "glm4_moe",
    .model_types = (const char *const[]){"glm4_moe", NULL},
    .read_config = read_config,
    .idle_keys = (const char *const[]){"num_nextn_predict_layers", "num_mtp_layers", NULL},
    .defaults = "{\"rms_norm_eps\": 1e-5, \"num_key_value_heads\": 8,"
                " \"partial_rotary_factor\": 0.5}",
    .may_be_quantized = true,
    .spellings = STACKED_IN_TRANSFORMERS,
    .has_spare_layers = true,
    ORDINARY_TARGETS,
    .vllm_targets = QKVO_ROLES | VLLM_FEED_TARGETS,
    /* Build 9222 of llama.cpp aborts on an adapter of the products that it keeps in fp32. */
    .gguf = {"glm4moe", .targets = GGUF_TARGETS & ~(ROLE_BIT(ROLE_O) | ROLE_BIT(ROLE_MLP_DOWN) |
                                                    ROLE_BIT(ROLE_SHARED_DOWN))},
};
