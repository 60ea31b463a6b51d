/* Qwen3-Next and Qwen3.5: layers of the gated delta rule between gated attention, and a gated
   shared expert. They differ in how the delta rule's projections are stored. */
#include "proto/model/families/parts/parts.h"
#include "proto/util/alloc.h"

enum { HEAD_LIMIT = 4096 };

static void read_delta(const struct section *text, struct shape *shape)
{
    const size_t period = section_width(text, "full_attention_interval");
    read_layer_types(text, shape, "linear_attention", ATTENTION_DELTA, size_max(period, 1));
    shape->kda_heads = section_size(text, "linear_num_value_heads", 1, HEAD_LIMIT);
    shape->delta_key_heads = section_width(text, "linear_num_key_heads");
    if (shape->delta_key_heads && shape->kda_heads % shape->delta_key_heads)
        section_reject(text, "linear_num_key_heads", "a divisor of linear_num_value_heads");
    shape->kda_dim = section_size(text, "linear_key_head_dim", 1, HEAD_DIM_LIMIT);
    if (section_width(text, "linear_value_head_dim") != shape->kda_dim && shape->kda_dim)
        section_reject(text, "linear_value_head_dim", "the value of linear_key_head_dim");
    shape->conv_taps = section_size(text, "linear_conv_kernel_dim", 1, CONV_TAPS_LIMIT);
}

static void read_qwen3_5(const struct section *text, struct shape *shape)
{
    section_require(text, "{\"attn_output_gate\": true}");
    read_basics(text, shape);
    shape->norms_add_one = true;
    read_grouped_attention(text, shape);
    shape->norm_heads = HEADS_ALONE;
    shape->query_gate = true;
    shape->qkv_bias = shape->o_bias = section_switch_or(text, "attention_bias", false);
    read_rotary(text, shape, ROTATE_PART_OF_HEADS);
    read_delta(text, shape);
    read_softmax_experts(text, shape, "moe_intermediate_size");
    shape->shared_width = section_width(text, "shared_expert_intermediate_size");
    shape->gated_shared = true;
}

static void read_next(const struct section *text, struct shape *shape)
{
    read_qwen3_5(text, shape);
    shape->delta_interleaved = true;
    shape->renormalize = section_switch_or(text, "norm_topk_prob", true);
    read_dense_layers(text, shape);
}

#define COMMON_PATHS                                                            \
    [ROLE_Q_CONV] = "linear_attn.conv1d", [ROLE_A_LOG] = "linear_attn.A_log",   \
    [ROLE_DT_BIAS] = "linear_attn.dt_bias", [ROLE_O_NORM] = "linear_attn.norm", \
    [ROLE_SHARED_GATE] = "mlp.shared_expert.gate_proj",                         \
    [ROLE_SHARED_UP] = "mlp.shared_expert.up_proj",                             \
    [ROLE_SHARED_DOWN] = "mlp.shared_expert.down_proj"

static const char *const NEXT_PATHS[ROLE_COUNT] = {
    [ROLE_DELTA_IN] = "linear_attn.in_proj_qkvz",
    [ROLE_BETA] = "linear_attn.in_proj_ba",
    COMMON_PATHS,
};

static const char *const PATHS[ROLE_COUNT] = {
    [ROLE_G] = "linear_attn.in_proj_z",
    [ROLE_BETA] = "linear_attn.in_proj_b",
    [ROLE_F_A] = "linear_attn.in_proj_a",
    COMMON_PATHS,
};

static const struct tensor_spelling SPELLINGS[] = {
    {"mlp.gate.weight", ROLE_ROUTER, 1, .in_transformers = HELD_AS_PARAMETER},
    {"mlp.experts.gate_up_proj", ROLE_EXPERT_GATE, 2, true, true, HELD_AS_PARAMETER},
    {"mlp.experts.down_proj", ROLE_EXPERT_DOWN, 1, true, true, HELD_AS_PARAMETER},
    {0},
};

static const char *const IDLE_KEYS[] = {"mtp_*", "mamba_ssm_dtype", "vision_config", NULL};
static const char DEFAULTS[] = "{\"head_dim\": 256, \"num_key_value_heads\": 2,"
                               " \"partial_rotary_factor\": 0.25, \"full_attention_interval\": 4}";

#define GGUF_DELTA_TARGETS                                                              \
    (GGUF_TARGETS | ROLES_FROM(ROLE_DELTA_IN, ROLE_SHARED_OPENING) | ROLE_BIT(ROLE_G) | \
     ROLE_BIT(ROLE_BETA) | ROLE_BIT(ROLE_F_A))

#define QWEN_TRAITS                                                                                \
    .idle_keys = IDLE_KEYS, .defaults = DEFAULTS, .may_be_quantized = true,                        \
    .default_targets = QKVO_ROLES | ROLES_FROM(ROLE_DELTA_IN, ROLE_DELTA_OUT) | ROLE_BIT(ROLE_G) | \
                       MLP_ROLES | EXPERT_ROLES,                                                   \
    .portable_targets = QKVO_ROLES, .sglang_targets = QKVO_ROLES

const struct family QWEN3_NEXT = {
    .name = "qwen3_next",
    .model_types = (const char *const[]){"qwen3_next", NULL},
    .read_config = read_next,
    .paths = NEXT_PATHS,
    .spellings = STACKED_IN_TRANSFORMERS,
    QWEN_TRAITS,
    .vllm_targets = QKVO_ROLES | VLLM_FEED_TARGETS,
    .gguf = {"qwen3next", .targets = GGUF_DELTA_TARGETS},
};

/* AutoModelForCausalLM loads the language model alone. */
#define QWEN3_5_TRAITS                                                        \
    .read_config = read_qwen3_5, .stem = "model.language_model.",             \
    .stem_in_transformers = "model.", .paths = PATHS, .spellings = SPELLINGS, \
    .vllm_targets = QKVO_ROLES, .gguf = {"qwen35moe", .targets = GGUF_DELTA_TARGETS}, QWEN_TRAITS

const struct family QWEN3_5_MOE = {
    .name = "qwen3_5_moe",
    .model_types = (const char *const[]){"qwen3_5_moe", "qwen3_5_moe_text", NULL},
    .nested = true,
    QWEN3_5_TRAITS,
};

const struct family QWEN3_5_MOE_TEXT = {
    .name = "qwen3_5_moe_text",
    .model_types = (const char *const[]){"qwen3_5_moe_text", NULL},
    QWEN3_5_TRAITS,
};
