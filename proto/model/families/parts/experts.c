#include "proto/model/families/parts/parts.h"

#include "proto/util/alloc.h"

const struct tensor_spelling STACKED_IN_TRANSFORMERS[] = {
    {"mlp.gate.weight", ROLE_ROUTER, 1, .in_transformers = HELD_AS_PARAMETER},
    {"mlp.experts.gate_up_proj", ROLE_EXPERT_GATE, 2, true, .in_transformers = HELD_AS_PARAMETER},
    {"mlp.experts.down_proj", ROLE_EXPERT_DOWN, 1, true, .in_transformers = HELD_AS_PARAMETER},
    {0},
};

const char *const EXPERT_COUNT_KEYS[] = {"num_local_experts", "num_experts", "n_routed_experts",
                                         NULL};

static void read_counts(const struct section *text, struct shape *shape, const char *width_key)
{
    bool is_given = false;
    for (const char *const *key = EXPERT_COUNT_KEYS; *key; key++) {
        if (!section_value(text, *key))
            continue;
        const size_t count = section_size(text, *key, 1, EXPERT_LIMIT);
        if (shape->experts && count != shape->experts)
            section_reject(text, *key, "the same number of experts as the other keys give");
        shape->experts = count;
        is_given = true;
    }
    if (!is_given)
        section_size(text, EXPERT_COUNT_KEYS[0], 1, EXPERT_LIMIT); /* says that it is missing */
    shape->top_k = section_size(text, "num_experts_per_tok", 1,
                                shape->experts ? shape->experts : EXPERT_LIMIT);
    shape->expert_width = section_width(text, width_key);
    /* It would add a balancing term to the loss. */
    section_require(text, "{\"output_router_logits\": false}");
    section_value(text, "router_aux_loss_coef");
}

void read_softmax_experts(const struct section *text, struct shape *shape, const char *width_key)
{
    read_counts(text, shape, width_key);
    shape->softmax_router = shape->renormalize = true;
    shape->routed_scale = 1;
}

static void read_groups(const struct section *text, struct shape *shape)
{
    const size_t groups = section_size(text, "n_group", 1, ROUTER_GROUP_LIMIT),
                 chosen = section_size(text, "topk_group", 1, size_max(groups, 1));
    if (chosen == groups)
        return;
    shape->router_groups = groups;
    shape->chosen_groups = chosen;
    if (chosen && shape->experts && !shape_groups_are_valid(shape))
        section_reject(text, "n_group",
                       "a number of equal groups, of which topk_group hold num_experts_per_tok");
}

static void read_feed_types(const struct section *text, struct shape *shape)
{
    const json_t *types = section_value(text, "mlp_layer_types");
    bool valid = !types || json_array_size(types) == shape->layers;
    for (size_t layer = 0; types && valid && layer < shape->layers; layer++)
        valid = text_equal(json_string_value(json_array_get(types, layer)),
                           shape_has_experts(shape, layer) ? "sparse" : "dense");
    if (!valid && shape->layers)
        section_reject(text, "mlp_layer_types", "what first_k_dense_replace implies");
}

void read_sigmoid_experts(const struct section *text, struct shape *shape)
{
    section_require(text, "{\"scoring_func\": \"sigmoid\", \"topk_method\": \"noaux_tc\","
                          " \"moe_layer_freq\": 1}");
    read_counts(text, shape, "moe_intermediate_size");
    shape->dense_layers =
        size_min(section_size(text, "first_k_dense_replace", 0, WIDTH_LIMIT), shape->layers);
    shape->dense_width = section_width(text, "intermediate_size");
    const size_t most_shared = WIDTH_LIMIT / size_max(shape->expert_width, 1);
    shape->shared_width =
        shape->expert_width * section_size(text, "n_shared_experts", 0, most_shared);
    shape->renormalize = section_switch_or(text, "norm_topk_prob", true);
    /* A lone pick would get the whole weight here, and keeps its score in Kimi's models. */
    if (shape->renormalize && shape->top_k == 1)
        section_reject(text, "num_experts_per_tok", "2 or more, with norm_topk_prob,");
    shape->routed_scale = section_positive(text, "routed_scaling_factor");
    read_groups(text, shape);
    read_feed_types(text, shape);
}

void read_dense_layers(const struct section *text, struct shape *shape)
{
    const size_t step = section_value(text, "decoder_sparse_step")
                            ? size_max(1, section_width(text, "decoder_sparse_step"))
                            : 1;
    const json_t *listed = section_value(text, "mlp_only_layers");
    bool valid = !listed || json_is_array(listed), any = false;
    for (size_t i = 0; valid && i < json_array_size(listed); i++) {
        const json_t *layer = json_array_get(listed, i);
        valid = json_is_integer(layer) && (size_t)json_integer_value(layer) < shape->layers;
        if (valid)
            shape->also_dense[json_integer_value(layer)] = true;
    }
    if (!valid && shape->layers)
        section_reject(text, "mlp_only_layers", "a list of layers below num_hidden_layers");
    for (size_t layer = 0; layer < shape->layers; layer++)
        any |= shape->also_dense[layer] |= (layer + 1) % step != 0;
    section_value(text, "intermediate_size");
    shape->dense_width = any ? section_width(text, "intermediate_size") : 0;
}
