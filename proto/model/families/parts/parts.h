/* Readers for the parts of a config that many families share. */
#pragma once

#include "proto/model/family.h"

/* RMS norms, SwiGLU, and a head that may be tied. */
void read_basics(const struct section *text, struct shape *shape);

/* Puts grouped-query attention in every layer. Rotary positions are left to the caller. */
void read_grouped_attention(const struct section *text, struct shape *shape);
/* Layers of the type `special` in layer_types get `kind`, and so, without that list, do all but
   each `period`th. The others must be of full attention. */
void read_layer_types(const struct section *text, struct shape *shape, const char *special,
                      enum attention_kind kind, size_t period);
/* Puts latent attention in every layer. */
void read_latent_attention(const struct section *text, struct shape *shape);

enum rotary_use {
    ROTATE_WHOLE_HEADS,
    ROTATE_PART_OF_HEADS, /* by partial_rotary_factor */
    ROTATE_LATENT_KEYS,
};

/* After the attention. */
void read_rotary(const struct section *text, struct shape *shape, enum rotary_use use);

/* The keys that may count the routed experts: transformers takes them for one another. NULL ends
   the list. */
extern const char *const EXPERT_COUNT_KEYS[];

/* Softmax-routed experts in every layer, with their weights renormalised. */
void read_softmax_experts(const struct section *text, struct shape *shape, const char *width_key);
/* DeepSeek's: dense layers first, sigmoid scores, a choice by groups, and shared experts. */
void read_sigmoid_experts(const struct section *text, struct shape *shape);
/* Qwen's decoder_sparse_step and mlp_only_layers. */
void read_dense_layers(const struct section *text, struct shape *shape);

/* The quantization_config, if `section` has one. After the experts. */
void read_quantization(const struct section *section, struct shape *shape);
/* Refuses experts whose rows are not whole groups of 32. */
void require_whole_groups(const struct section *text, const struct shape *shape,
                          const char *width_key);

/* The router and the experts as transformers holds them for most families. */
extern const struct tensor_spelling STACKED_IN_TRANSFORMERS[];

/* What llama.cpp's common builders of an MLP and of a mixture apply, and with those of attention.
 */
#define GGUF_FEED_TARGETS (MLP_ROLES | EXPERT_ROLES | ROLE_BIT(ROLE_ROUTER))
#define GGUF_TARGETS (QKVO_ROLES | GGUF_FEED_TARGETS)
/* For vLLM, where it takes a pair for each expert. */
#define VLLM_FEED_TARGETS (ROLES_FROM(ROLE_MLP_GATE, ROLE_MLP_DOWN) | EXPERT_ROLES)

#define ORDINARY_TARGETS                                                                      \
    .default_targets = QKVO_ROLES | MLP_ROLES | EXPERT_ROLES, .portable_targets = QKVO_ROLES, \
    .sglang_targets = QKVO_ROLES
