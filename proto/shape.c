#include "proto/shape.h"

#include "proto/base.h"
#include "proto/fields.h"
#include "proto/record.h"

#define FIELD(name) RECORD_FIELD(struct shape, name)

static const struct record_field FIELDS[] = {
    FIELD(vocabulary),     FIELD(hidden),       FIELD(layers),
    FIELD(block_size),     FIELD(kda_heads),    FIELD(kda_dim),
    FIELD(conv_taps),      FIELD(mla_heads),    FIELD(kv_rank),
    FIELD(nope_dim),       FIELD(rope_dim),     FIELD(value_dim),
    FIELD(q_rank),         FIELD(dense_layers), FIELD(dense_width),
    FIELD(experts),        FIELD(top_k),        FIELD(expert_width),
    FIELD(shared_width),   FIELD(latent),       FIELD(epsilon),
    FIELD(decay_bound),    FIELD(mla_epsilon),  FIELD(gate_cap),
    FIELD(up_cap),         FIELD(routed_scale), FIELD(nested),
    FIELD(full_rank_gate), FIELD(mla_gate),     FIELD(latent_norm),
    FIELD(renormalize),    FIELD(mxfp4),        {0},
};

json_t *shape_to_json(const struct shape *shape)
{
    json_t *object = json_object();
    record_to_json(FIELDS, shape, object);
    char attention[LAYER_LIMIT];
    for (size_t layer = 0; layer < shape->layers; layer++)
        attention[layer] = shape->is_kda[layer] ? 'K' : 'M';
    json_object_set_new(object, "attention", json_stringn(attention, shape->layers));
    return object;
}

int shape_from_json(const json_t *object, struct shape *shape)
{
    *shape = (struct shape){0};
    const size_t widest = record_from_json(FIELDS, object, shape);
    const char *attention = field_text(object, "attention");
    if (!attention || strlen(attention) != shape->layers || shape->layers > LAYER_LIMIT ||
        !shape->layers || !shape->hidden || !shape->vocabulary || widest > WIDTH_LIMIT ||
        shape->experts > EXPERT_LIMIT || shape->top_k > shape->experts)
        return REFUSE("the model's shape is not valid");
    for (size_t layer = 0; layer < shape->layers; layer++)
        shape->is_kda[layer] = attention[layer] == 'K';
    return STATUS_OK;
}
