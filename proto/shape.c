#include "proto/shape.h"

#include "proto/base.h"
#include "proto/fields.h"

#define SIZES(X)                                                                                   \
    X(vocabulary)                                                                                  \
    X(hidden) X(layers) X(block_size) X(kda_heads) X(kda_dim) X(conv_taps) X(mla_heads) X(kv_rank) \
        X(nope_dim) X(rope_dim) X(value_dim) X(q_rank) X(dense_layers) X(dense_width) X(experts)   \
            X(top_k) X(expert_width) X(shared_width) X(latent)
#define REALS(X) X(epsilon) X(decay_bound) X(mla_epsilon) X(gate_cap) X(up_cap) X(routed_scale)
#define SWITCHES(X) X(nested) X(full_rank_gate) X(mla_gate) X(latent_norm) X(renormalize) X(mxfp4)

#define PUT_SIZE(name) field_set_size(object, #name, shape->name);
#define PUT_REAL(name) field_set_real(object, #name, shape->name);
#define PUT_SWITCH(name) json_object_set_new(object, #name, json_boolean(shape->name));
#define GET_SIZE(name) widest = size_max(widest, shape->name = field_size(object, #name));
#define GET_REAL(name) shape->name = field_real(object, #name);
#define GET_SWITCH(name) shape->name = field_true(object, #name);

json_t *shape_to_json(const struct shape *shape)
{
    json_t *object = json_object();
    SIZES(PUT_SIZE)
    REALS(PUT_REAL)
    SWITCHES(PUT_SWITCH)
    char attention[LAYER_LIMIT];
    for (size_t layer = 0; layer < shape->layers; layer++)
        attention[layer] = shape->is_kda[layer] ? 'K' : 'M';
    json_object_set_new(object, "attention", json_stringn(attention, shape->layers));
    return object;
}

int shape_from_json(const json_t *object, struct shape *shape)
{
    *shape = (struct shape){0};
    size_t widest = 0;
    SIZES(GET_SIZE)
    REALS(GET_REAL)
    SWITCHES(GET_SWITCH)
    const char *attention = field_text(object, "attention");
    if (!attention || strlen(attention) != shape->layers || shape->layers > LAYER_LIMIT ||
        !shape->layers || !shape->hidden || !shape->vocabulary || widest > WIDTH_LIMIT ||
        shape->experts > EXPERT_LIMIT || shape->top_k > shape->experts)
        return REFUSE("the model's shape is not valid");
    for (size_t layer = 0; layer < shape->layers; layer++)
        shape->is_kda[layer] = attention[layer] == 'K';
    return STATUS_OK;
}
