/* DeepSeek-V3: latent attention with rotary positions, and sigmoid-routed experts. Kimi K2 is the
   same, and K2.5 has it inside a model that also sees images. V3.2 and GLM-5 add an indexer. */
#include "proto/model/families/parts/parts.h"

static void read_common(const struct section *text, struct shape *shape)
{
    section_require(text, "{\"attention_bias\": false}");
    read_basics(text, shape);
    read_latent_attention(text, shape);
    read_rotary(text, shape, ROTATE_LATENT_KEYS);
    read_sigmoid_experts(text, shape);
}

static void read_config(const struct section *text, struct shape *shape)
{
    read_common(text, shape);
    shape->rope_interleaved = section_switch_or(text, "rope_interleave", true);
}

static void read_indexed_config(const struct section *text, struct shape *shape)
{
    read_common(text, shape);
    section_require(text, "{\"rope_interleave\": true}");
    shape->rope_interleaved = true;
    shape->index_top_k = section_width(text, "index_topk");
    read_layer_types(text, shape, "indexed_attention", ATTENTION_MLA, 1);
}

/* The two widths of a head follow from other keys, and transformers overwrites them. */
#define IDLE_KEYS                                                                       \
    "head_dim", "qk_head_dim", "num_nextn_predict_layers", "num_mtp_layers", "ep_size", \
        "pretraining_tp", "aux_loss_alpha", "seq_aux", "moe_router_dtype"

#define LATENT_TARGETS (ROLE_BIT(ROLE_O) | ROLE_BIT(ROLE_Q_A) | ROLE_BIT(ROLE_KV_A))
#define GGUF_LATENT_TARGETS (ROLE_BIT(ROLE_O) | GGUF_FEED_TARGETS)
#define DEEPSEEK_TRAITS                                                                       \
    .may_be_quantized = true, .spellings = STACKED_IN_TRANSFORMERS, .has_spare_layers = true, \
    .default_targets = LATENT_TARGETS | ROLE_BIT(ROLE_Q) | ROLE_BIT(ROLE_Q_B) |               \
                       ROLE_BIT(ROLE_KV_B) | MLP_ROLES | EXPERT_ROLES,                        \
    .portable_targets = LATENT_TARGETS, .sglang_targets = LATENT_TARGETS,                     \
    .vllm_targets = LATENT_TARGETS | VLLM_FEED_TARGETS

const struct family DEEPSEEK_V3 = {
    .name = "deepseek_v3",
    .model_types = (const char *const[]){"deepseek_v3", "kimi_k2", NULL},
    .read_config = read_config,
    .idle_keys = (const char *const[]){IDLE_KEYS, NULL},
    .defaults = "{\"q_lora_rank\": 1536}",
    DEEPSEEK_TRAITS,
    .gguf = {"deepseek2", .targets = GGUF_LATENT_TARGETS},
};

const struct family KIMI_K25 = {
    .name = "kimi_k25",
    .model_types = (const char *const[]){"kimi_k25", "kimi_k2", "deepseek_v3", NULL},
    .nested = true,
    .read_config = read_config,
    .idle_keys = (const char *const[]){IDLE_KEYS, "vision_config", "ignore_index", "projection_*",
                                       "use_unified_vision_chunk", "video_placeholder", NULL},
    .defaults = "{\"q_lora_rank\": 1536}",
    .stem = "language_model.model.",
    .stem_in_transformers = "model.language_model.",
    DEEPSEEK_TRAITS,
    .gguf = {"deepseek2", .targets = GGUF_LATENT_TARGETS},
};

static const char *const INDEXED_IDLE_KEYS[] = {IDLE_KEYS, "index_*", "indexer_*", NULL};

const struct family DEEPSEEK_V32 = {
    .name = "deepseek_v32",
    .model_types = (const char *const[]){"deepseek_v32", NULL},
    .read_config = read_indexed_config,
    .idle_keys = INDEXED_IDLE_KEYS,
    .defaults = "{\"q_lora_rank\": 1536}",
    DEEPSEEK_TRAITS,
    .gguf = {"deepseek32", .targets = GGUF_LATENT_TARGETS},
};

const struct family GLM_MOE_DSA = {
    .name = "glm_moe_dsa",
    .model_types = (const char *const[]){"glm_moe_dsa", NULL},
    .read_config = read_indexed_config,
    .idle_keys = INDEXED_IDLE_KEYS,
    .defaults = "{\"q_lora_rank\": 2048, \"rms_norm_eps\": 1e-5}",
    DEEPSEEK_TRAITS,
    .gguf = {"glm-dsa", .targets = GGUF_LATENT_TARGETS},
};
