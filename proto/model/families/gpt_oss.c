/* OpenAI's gpt-oss: a window in every other layer, sinks, biases throughout, and experts in MXFP4
   with a clamped gate. */
#include "proto/model/families/parts/parts.h"
#include "proto/util/alloc.h"
#include "proto/util/fields.h"

static void read_config(const struct section *text, struct shape *shape)
{
    read_basics(text, shape);
    read_grouped_attention(text, shape);
    read_layer_types(text, shape, "sliding_attention", ATTENTION_WINDOW, 2);
    shape->window = section_width(text, "sliding_window");
    shape->sinks = true;
    shape->qkv_bias = shape->o_bias = section_switch_or(text, "attention_bias", true);
    if (!section_value(text, "rope_scaling") && !section_value(text, "rope_parameters"))
        section_reject(text, "rope_scaling", "an object");
    read_rotary(text, shape, ROTATE_WHOLE_HEADS);

    read_softmax_experts(text, shape, "intermediate_size");
    shape->moe_bias = true;
    shape->glu_limit = section_positive_or(text, "swiglu_limit", 7);
    shape->glu_sharpness = section_positive_or(text, "swiglu_alpha", 1.702);
    /* Copies in bf16 have each expert transposed, and a square one would pass unnoticed. */
    shape->mxfp4 = true;
    if (!text_equal(field_text(section_value(text, "quantization_config"), "quant_method"),
                    "mxfp4"))
        section_reject(text, "quantization_config", "the makers' own MXFP4");
    require_whole_groups(text, shape, "intermediate_size");
}

static const char *const PATHS[ROLE_COUNT] = {
    [ROLE_ROUTER] = "mlp.router",
    [ROLE_EXPERT_GATE] = "mlp.experts.gate_up_proj",
};

static const struct tensor_spelling SPELLINGS[] = {
    {"mlp.router.weight", ROLE_ROUTER, 1, .in_transformers = HELD_AS_PARAMETER},
    {"mlp.experts.gate_up_proj", ROLE_EXPERT_GATE, 1, true, true, HELD_AS_PARAMETER},
    {"mlp.experts.down_proj", ROLE_EXPERT_DOWN, 1, true, true, HELD_AS_PARAMETER},
    {0},
};

const struct family GPT_OSS = {
    .name = "gpt_oss",
    .model_types = (const char *const[]){"gpt_oss", NULL},
    .read_config = read_config,
    .idle_keys = (const char *const[]){"experts_per_token", "initial_context_length", NULL},
    .defaults = "{\"rms_norm_eps\": 1e-5, \"rope_theta\": 150000, \"head_dim\": 64,"
                " \"num_key_value_heads\": 8}",
    .paths = PATHS,
    .spellings = SPELLINGS,
    ORDINARY_TARGETS,
    .vllm_targets = QKVO_ROLES,
    .gguf = {"gpt-oss", .targets = GGUF_TARGETS},
};
