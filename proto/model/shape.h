/* The model's dimensions and switches: what its family makes of config.json. */
#pragma once

#include "proto/model/dtype.h"

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

enum { LAYER_LIMIT = 512, EXPERT_LIMIT = 8192, WIDTH_LIMIT = 1 << 24, HEAD_DIM_LIMIT = 1024 };
enum { ROUTER_GROUP_LIMIT = 64, CONV_TAPS_LIMIT = 64 };

/* The block of a layer's first half. */
enum attention_kind {
    ATTENTION_MLA,
    ATTENTION_KDA,
    ATTENTION_GQA,
    ATTENTION_WINDOW, /* GQA over the latest keys */
    ATTENTION_DELTA,  /* KDA with one decay for each head */
    ATTENTION_KINDS,
};

/* A letter for each. */
#define ATTENTION_LETTERS "MKGWD"

enum { HEADS_ALONE = 1, HEADS_TOGETHER };

struct family;

struct shape {
    const struct family *family;
    size_t vocabulary, hidden, layers;
    double epsilon;
    bool norms_add_one; /* to their weights; the one inside a recurrent block does not */
    size_t block_size;  /* layers between pushes on the bank; 0: no bank */

    bool tied_head;
    /* Of the embedding, of what each branch adds to the stream, and of the logits. 0: none. */
    double embedding_scale, branch_scale, logit_divisor;

    enum attention_kind attention[LAYER_LIMIT];

    size_t heads, kv_heads, head_dim; /* of grouped-query attention */
    size_t window;                    /* the keys that a query sees, its own among them */
    size_t norm_heads;                /* HEADS_ALONE or HEADS_TOGETHER, for q and k; 0: no norms */
    bool qkv_bias, o_bias;
    bool sinks;         /* each head has a score that takes a share of the softmax, and no value */
    bool query_gate;    /* q_proj also gives each head a gate for its output */
    double score_scale; /* 0, for MLA: one over the root of a key's width */

    double rope_theta;     /* 0: nothing is rotated */
    size_t rotary_dim;     /* of a GQA head's first values; 0: all */
    bool rope_interleaved; /* a plane is two neighbours, and not a value from each half */
    /* Rotations are slowed by the factor, if it is not 0. With wavelengths given, those below the
       short one are left alone, and those up to the long one are slowed in part. YaRN says the
       same by the numbers of the planes, and lengthens what it turns. */
    double rope_factor, rope_short_wave, rope_long_wave, yarn_start, yarn_end, yarn_gain;
    /* An indexer picks this many keys for each query, so longer rows are refused. 0: none. */
    size_t index_top_k;

    size_t kda_heads, kda_dim, conv_taps;
    size_t delta_key_heads; /* consecutive heads share a query and a key */
    bool delta_interleaved; /* its projections come fused, one key head after another */
    double decay_bound;     /* 0: softplus decay */
    bool full_rank_gate;

    size_t mla_heads, kv_rank, nope_dim, rope_dim, value_dim;
    size_t q_rank; /* 0: a single q_proj */
    bool mla_gate;
    double mla_epsilon;

    double gate_cap, up_cap; /* 0: no cap; with neither, the activation is SiLU */
    /* If not 0, an expert's gate and up are one matrix of alternating rows: see struct glu. */
    double glu_limit, glu_sharpness;
    size_t dense_layers, dense_width;
    bool also_dense[LAYER_LIMIT]; /* after those leading layers */

    size_t experts, top_k, expert_width, shared_width;
    size_t latent;                       /* 0: the experts work at the hidden width */
    bool softmax_router;                 /* otherwise a sigmoid, with a bias for the choice */
    size_t router_groups, chosen_groups; /* picks come from the best groups only; 0: from all */
    bool moe_bias;                       /* in the router's and the experts' linear maps */
    bool gated_shared;
    bool latent_norm, renormalize;
    double routed_scale;

    bool mxfp4, int4; /* the routed experts */
    /* Any linear map may be in FP8, with a scale for each square block or for each row. */
    bool fp8_blocks, fp8_rows;
};

json_t *shape_to_json(const struct shape *shape);
int shape_from_json(const json_t *object, struct shape *shape);
bool shape_groups_are_valid(const struct shape *shape);

static inline bool shape_has_experts(const struct shape *shape, size_t layer)
{
    return layer >= shape->dense_layers && !shape->also_dense[layer];
}

/* The width of an expert's input and output. */
static inline size_t shape_routed_width(const struct shape *shape)
{
    return shape->latent ? shape->latent : shape->hidden;
}

static inline bool shape_allows_fp8(const struct shape *shape)
{
    return shape->fp8_blocks || shape->fp8_rows;
}

/* As models of this shape are published. */
static inline enum dtype shape_expert_dtype(const struct shape *shape)
{
    const bool is_fp8 = shape_allows_fp8(shape) && shape_routed_width(shape) % MXFP4_GROUP == 0 &&
                        shape->expert_width % MXFP4_GROUP == 0;
    return shape->mxfp4  ? DTYPE_MXFP4
           : shape->int4 ? DTYPE_INT4
           : is_fp8      ? DTYPE_F8_E4M3
                         : DTYPE_BF16;
}

static inline bool shape_pushes(const struct shape *shape, size_t layer)
{
    return shape->block_size && layer % shape->block_size == 0;
}

/* Entries in the bank as `layer` begins. */
static inline size_t shape_bank_size(const struct shape *shape, size_t layer)
{
    return shape->block_size ? (layer + shape->block_size - 1) / shape->block_size : 0;
}
