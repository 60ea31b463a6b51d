/* Mistral's mixtures: Llama with softmax-routed experts in every layer. */
#include "proto/model/families/parts/parts.h"

static void read_config(const struct section *text, struct shape *shape)
{
    section_require(text, "{\"router_jitter_noise\": 0}");
    read_basics(text, shape);
    read_grouped_attention(text, shape);
    read_rotary(text, shape, ROTATE_WHOLE_HEADS);
    read_softmax_experts(text, shape, "intermediate_size");
    shape->window = section_width_or_none(text, "sliding_window");
    for (size_t layer = 0; shape->window && layer < shape->layers; layer++)
        shape->attention[layer] = ATTENTION_WINDOW;
}

static const char *const PATHS[ROLE_COUNT] = {
    [ROLE_ROUTER] = "block_sparse_moe.gate",
    [ROLE_EXPERT_GATE] = "block_sparse_moe.experts.w1",
    [ROLE_EXPERT_UP] = "block_sparse_moe.experts.w3",
    [ROLE_EXPERT_DOWN] = "block_sparse_moe.experts.w2",
};

const struct family MIXTRAL = {
    .name = "mixtral",
    .model_types = (const char *const[]){"mixtral", NULL},
    .read_config = read_config,
    .defaults = "{\"rms_norm_eps\": 1e-5, \"rope_theta\": 1e6, \"num_key_value_heads\": 8}",
    .paths = PATHS,
    .spellings = STACKED_IN_TRANSFORMERS,
    ORDINARY_TARGETS,
    .vllm_targets = QKVO_ROLES | VLLM_FEED_TARGETS,
    .gguf = {"llama", GGUF_TARGETS, .pairs_halves = true},
};
