/* Ai2's mixture: one norm over all of q and one over all of k, and experts whose weights need not
   add up to 1. */
#include "proto/model/families/parts/parts.h"

static void read_config(const struct section *text, struct shape *shape)
{
    read_basics(text, shape);
    read_grouped_attention(text, shape);
    shape->norm_heads = HEADS_TOGETHER;
    shape->qkv_bias = shape->o_bias = section_switch_or(text, "attention_bias", false);
    read_rotary(text, shape, ROTATE_WHOLE_HEADS);
    read_softmax_experts(text, shape, "intermediate_size");
    shape->renormalize = section_switch_or(text, "norm_topk_prob", false);
}

const struct family OLMOE = {
    .name = "olmoe",
    .model_types = (const char *const[]){"olmoe", NULL},
    .read_config = read_config,
    .defaults = "{\"rms_norm_eps\": 1e-5}",
    .spellings = STACKED_IN_TRANSFORMERS,
    ORDINARY_TARGETS,
    .gguf = {"olmoe", .targets = GGUF_TARGETS},
};
