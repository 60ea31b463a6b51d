/* IBM's Granite mixtures: Llama with softmax-routed experts in every layer, and four multipliers.
 */
#include "proto/model/families/parts/parts.h"

static void read_config(const struct section *text, struct shape *shape)
{
    section_require(text, "{\"attention_bias\": false}");
    read_basics(text, shape);
    read_grouped_attention(text, shape);
    read_rotary(text, shape, ROTATE_WHOLE_HEADS);
    read_softmax_experts(text, shape, "intermediate_size");
    shape->score_scale = section_positive_or(text, "attention_multiplier", 1);
    shape->embedding_scale = section_positive_or(text, "embedding_multiplier", 1);
    shape->branch_scale = section_positive_or(text, "residual_multiplier", 1);
    shape->logit_divisor = section_positive_or(text, "logits_scaling", 1);
}

static const char *const PATHS[ROLE_COUNT] = {
    [ROLE_ROUTER] = "block_sparse_moe.router",
    [ROLE_EXPERT_GATE] = "block_sparse_moe.experts.gate_proj",
    [ROLE_EXPERT_UP] = "block_sparse_moe.experts.up_proj",
    [ROLE_EXPERT_DOWN] = "block_sparse_moe.experts.down_proj",
};

static const struct tensor_spelling SPELLINGS[] = {
    {"block_sparse_moe.router.layer.weight", ROLE_ROUTER, 1, .published = true},
    {"block_sparse_moe.input_linear.weight", ROLE_EXPERT_GATE, 2, true, .published = true},
    {"block_sparse_moe.output_linear.weight", ROLE_EXPERT_DOWN, 1, true, .published = true},
    {"block_sparse_moe.router.weight", ROLE_ROUTER, 1, .in_transformers = HELD_AS_PARAMETER},
    {"block_sparse_moe.experts.gate_up_proj", ROLE_EXPERT_GATE, 2, true,
     .in_transformers = HELD_AS_PARAMETER},
    {"block_sparse_moe.experts.down_proj", ROLE_EXPERT_DOWN, 1, true,
     .in_transformers = HELD_AS_PARAMETER},
    {0},
};

const struct family GRANITE_MOE = {
    .name = "granitemoe",
    .model_types = (const char *const[]){"granitemoe", NULL},
    .read_config = read_config,
    .paths = PATHS,
    .spellings = SPELLINGS,
    .default_targets = QKVO_ROLES | EXPERT_ROLES,
    .portable_targets = QKVO_ROLES,
    .sglang_targets = QKVO_ROLES,
    .vllm_targets = QKVO_ROLES,
    .gguf = {"granitemoe", GGUF_TARGETS, .pairs_halves = true},
};
