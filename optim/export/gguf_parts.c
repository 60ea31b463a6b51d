#include "optim/export/gguf_parts.h"

#include "proto/model/family.h"

static const char *const STEMS[ROLE_COUNT] = {
    [ROLE_Q] = "attn_q",
    [ROLE_K] = "attn_k",
    [ROLE_V] = "attn_v",
    [ROLE_O] = "attn_output",
    [ROLE_DELTA_IN] = "attn_qkv",
    [ROLE_G] = "attn_gate",
    [ROLE_BETA] = "ssm_beta",
    [ROLE_F_A] = "ssm_alpha",
    [ROLE_DELTA_OUT] = "ssm_out",
    [ROLE_MLP_GATE] = "ffn_gate",
    [ROLE_MLP_UP] = "ffn_up",
    [ROLE_MLP_DOWN] = "ffn_down",
    [ROLE_ROUTER] = "ffn_gate_inp",
    [ROLE_SHARED_OPENING] = "ffn_gate_inp_shexp",
    [ROLE_SHARED_GATE] = "ffn_gate_shexp",
    [ROLE_SHARED_UP] = "ffn_up_shexp",
    [ROLE_SHARED_DOWN] = "ffn_down_shexp",
    [ROLE_EXPERT_GATE] = "ffn_gate_exps",
    [ROLE_EXPERT_UP] = "ffn_up_exps",
    [ROLE_EXPERT_DOWN] = "ffn_down_exps",
};

/* A plane of rotation is two neighbours there, and a value from each half of a head here. */
static size_t paired_halves(const struct shape *shape, size_t index)
{
    const size_t within = index % shape->head_dim;
    return index - within + within % 2 * (shape->head_dim / 2) + within / 2;
}

static size_t even(const struct shape *shape, size_t index)
{
    (void)shape;
    return 2 * index;
}

static size_t odd(const struct shape *shape, size_t index)
{
    return even(shape, index) + 1;
}

/* Of the delta rule's q, and as much again of its k. */
static size_t key_width(const struct shape *shape)
{
    return shape->delta_key_heads * shape->kda_dim;
}

static size_t heads_per_key(const struct shape *shape)
{
    return shape->kda_heads / shape->delta_key_heads;
}

/* The heads that share a key are consecutive here, and take turns with the other keys' there. */
static size_t tiled_head(const struct shape *shape, size_t head)
{
    return head % shape->delta_key_heads * heads_per_key(shape) + head / shape->delta_key_heads;
}

static size_t tiled_value(const struct shape *shape, size_t index)
{
    return tiled_head(shape, index / shape->kda_dim) * shape->kda_dim + index % shape->kda_dim;
}

static size_t tiled_qkv(const struct shape *shape, size_t index)
{
    const size_t before = 2 * key_width(shape);
    return index < before ? index : before + tiled_value(shape, index - before);
}

/* A fused projection has q, k, v and z of one key after another. This finds the `index`th row of
   the piece that takes `heads` heads of each key's, after `first`. */
static size_t fused_row(const struct shape *shape, size_t first, size_t heads, size_t index)
{
    const size_t width = heads * shape->kda_dim;
    const size_t stride = 2 * (1 + heads_per_key(shape)) * shape->kda_dim;
    return index / width * stride + first * shape->kda_dim + index % width;
}

static size_t fused_qkv(const struct shape *shape, size_t index)
{
    const size_t keys = key_width(shape);
    return index < 2 * keys ? fused_row(shape, index / keys, 1, index % keys)
                            : fused_row(shape, 2, heads_per_key(shape), index - 2 * keys);
}

static size_t fused_z(const struct shape *shape, size_t index)
{
    return fused_row(shape, 2 + heads_per_key(shape), heads_per_key(shape), index);
}

static size_t fused_delta_parts(const struct shape *shape, enum role role, struct gguf_part *parts)
{
    if (role == ROLE_BETA)
        parts[0].stem = "ssm_ba";
    if (role != ROLE_DELTA_IN)
        return 1;
    const size_t values = shape->kda_heads * shape->kda_dim;
    parts[0].rows -= values;
    parts[0].row = fused_qkv;
    parts[1] = (struct gguf_part){STEMS[ROLE_G], values, .row = fused_z};
    return 2;
}

size_t gguf_parts(const struct shape *shape, size_t layer, enum role role,
                  struct gguf_part parts[static GGUF_PART_LIMIT])
{
    static gguf_order *const TILED_ROWS[ROLE_COUNT] = {
        [ROLE_DELTA_IN] = tiled_qkv,
        [ROLE_G] = tiled_value,
        [ROLE_BETA] = tiled_head,
        [ROLE_F_A] = tiled_head,
    };
    const size_t rows = role_extent(shape, layer, role).rows;
    parts[0] = (struct gguf_part){STEMS[role], .rows = rows};
    if (role == ROLE_EXPERT_GATE && shape->glu_limit != 0) {
        parts[0] = (struct gguf_part){STEMS[ROLE_EXPERT_GATE], rows / 2, .row = even};
        parts[1] = (struct gguf_part){STEMS[ROLE_EXPERT_UP], rows / 2, .row = odd};
        return 2;
    }
    if (shape->delta_interleaved)
        return fused_delta_parts(shape, role, parts);
    if (shape->attention[layer] == ATTENTION_DELTA) {
        parts[0].row = TILED_ROWS[role];
        parts[0].column = role == ROLE_DELTA_OUT ? tiled_value : NULL;
    } else if (shape->family->gguf.pairs_halves && (role == ROLE_Q || role == ROLE_K)) {
        parts[0].row = paired_halves;
    }
    return 1;
}
