#include "reader/checkpoint/config.h"

#include "proto/base.h"
#include "proto/dtype.h"
#include "proto/fields.h"

enum { CONV_TAPS_LIMIT = 64 };
static const double MLA_EPSILON = 1e-6; /* the model's own code fixes it, whatever the config */

/* Keys that may be absent or null, but whose other values would need other maths. */
static const char TEXT_FIXED[] = "{\"moe_router_activation_func\": \"sigmoid\","
                                 " \"num_expert_group\": 1, \"topk_group\": 1,"
                                 " \"moe_layer_freq\": 1, \"mla_use_nope\": true,"
                                 " \"tie_word_embeddings\": false, \"attention_bias\": false,"
                                 " \"topk_method\": \"noaux_tc\", \"rope_scaling\": null}";
static const char QUANTIZATION_FIXED[] =
    "{\"quant_method\": \"compressed-tensors\", \"format\": \"mxfp4-pack-quantized\"}";
static const char GROUP_FIXED[] = "{\"format\": \"mxfp4-pack-quantized\","
                                  " \"input_activations\": null, \"output_activations\": null}";
static const char WEIGHTS_FIXED[] = "{\"num_bits\": 4, \"group_size\": 32, \"type\": \"float\","
                                    " \"symmetric\": true, \"actorder\": null}";

/* One object of the file. */
struct section {
    const json_t *object;
    const char *path, *prefix;
    struct problems *problems;
};

static json_t *value_of(const struct section *section, const char *key)
{
    json_t *value = json_object_get(section->object, key);
    return json_is_null(value) ? NULL : value;
}

static struct section within(const struct section *parent, const json_t *object, const char *prefix)
{
    return (struct section){object, parent->path, prefix, parent->problems};
}

static void reject(const struct section *section, const char *key, const char *wanted)
{
    const json_t *value = json_object_get(section->object, key);
    AUTO_FREE char *found = value ? json_dumps(value, JSON_ENCODE_ANY) : NULL;
    problem(section->problems,
            "%s: %s%s is %.60s, but only %s is supported; use the config.json of a Kimi K3 or "
            "Kimi-Linear release",
            section->path, section->prefix, key, found ? found : "missing", wanted);
}

static size_t size_within(const struct section *section, const char *key, size_t least, size_t most)
{
    const json_t *value = value_of(section, key);
    const size_t size = field_size(section->object, key);
    if (json_is_integer(value) && json_integer_value(value) >= 0 && size >= least && size <= most)
        return size;
    AUTO_FREE char *wanted = text_printf("a whole number from %zu to %zu", least, most);
    reject(section, key, wanted);
    return 0;
}

static size_t width(const struct section *section, const char *key)
{
    return size_within(section, key, 1, WIDTH_LIMIT);
}

static size_t width_or_none(const struct section *section, const char *key)
{
    return value_of(section, key) ? size_within(section, key, 0, WIDTH_LIMIT) : 0;
}

static double positive(const struct section *section, const char *key)
{
    const double value = field_real(section->object, key);
    if (!(value >= 1e-30 && value <= 1e30))
        reject(section, key, "a positive number");
    return value;
}

static double positive_or(const struct section *section, const char *key, double fallback)
{
    return value_of(section, key) ? positive(section, key) : fallback;
}

static bool switch_or(const struct section *section, const char *key, bool fallback)
{
    const json_t *value = json_object_get(section->object, key);
    if (value && !json_is_boolean(value) && !json_is_null(value))
        reject(section, key, "true or false");
    return value ? json_is_true(value) : fallback;
}

static void require_fixed(const struct section *section, const char *fixed_text)
{
    json_auto_t *fixed = json_loads(fixed_text, 0, NULL);
    const char *key = NULL;
    json_t *wanted = NULL;
    json_object_foreach (fixed, key, wanted) {
        AUTO_FREE char *wanted_text = json_dumps(wanted, JSON_ENCODE_ANY);
        if (value_of(section, key) && !json_equal(value_of(section, key), wanted))
            reject(section, key, wanted_text);
    }
}

/* The file counts layers from 1. */
static bool mark_layers(const struct section *kda, const char *key, size_t layers, bool *marked)
{
    const json_t *list = value_of(kda, key);
    bool valid = json_is_array(list);
    for (size_t i = 0; valid && i < json_array_size(list); i++) {
        const json_int_t number = json_integer_value(json_array_get(list, i));
        valid = number >= 1 && (size_t)number <= layers && !marked[number - 1];
        if (valid)
            marked[number - 1] = true;
    }
    AUTO_FREE char *wanted =
        text_printf("a list of different layers from 1 to num_hidden_layers (%zu)", layers);
    if (!valid)
        reject(kda, key, wanted);
    return valid;
}

static void read_layer_pattern(const struct section *kda, struct shape *shape)
{
    bool is_mla[LAYER_LIMIT] = {0};
    if (!mark_layers(kda, "kda_layers", shape->layers, shape->is_kda) ||
        !value_of(kda, "full_attn_layers") ||
        !mark_layers(kda, "full_attn_layers", shape->layers, is_mla))
        return;
    for (size_t layer = 0; layer < shape->layers; layer++) {
        if (shape->is_kda[layer] != is_mla[layer])
            continue;
        problem(kda->problems,
                "%s: layer %zu is in %s of kda_layers and full_attn_layers, which count from 1; "
                "list each of the num_hidden_layers once",
                kda->path, layer + 1, is_mla[layer] ? "both" : "neither");
        return;
    }
}

static void read_kda(const struct section *text, struct shape *shape)
{
    const struct section kda =
        within(text, value_of(text, "linear_attn_config"), "linear_attn_config.");
    if (!json_is_object(kda.object)) {
        reject(text, "linear_attn_config", "an object with kda_layers and full_attn_layers");
        return;
    }
    if (shape->layers)
        read_layer_pattern(&kda, shape);
    shape->kda_heads = width(&kda, "num_heads");
    shape->kda_dim = width(&kda, "head_dim");
    shape->conv_taps = size_within(&kda, "short_conv_kernel_size", 1, CONV_TAPS_LIMIT);
    shape->full_rank_gate = switch_or(&kda, "use_full_rank_gate", false);
    shape->decay_bound = field_real(kda.object, "gate_lower_bound");
    if (value_of(&kda, "gate_lower_bound") && !(shape->decay_bound < 0))
        reject(&kda, "gate_lower_bound", "a negative number or null");
}

static void read_mla(const struct section *text, struct shape *shape)
{
    shape->mla_heads = width(text, "num_attention_heads");
    shape->q_rank = width_or_none(text, "q_lora_rank");
    shape->kv_rank = width(text, "kv_lora_rank");
    shape->nope_dim = width(text, "qk_nope_head_dim");
    shape->rope_dim = size_within(text, "qk_rope_head_dim", 0, WIDTH_LIMIT);
    shape->value_dim = width(text, "v_head_dim");
    shape->mla_gate = switch_or(text, "mla_use_output_gate", false);
    shape->mla_epsilon = MLA_EPSILON;
    const size_t kv_heads = width_or_none(text, "num_key_value_heads");
    if (kv_heads && shape->mla_heads && kv_heads != shape->mla_heads)
        reject(text, "num_key_value_heads", "the value of num_attention_heads");
}

static void read_activation(const struct section *text, struct shape *shape)
{
    const char *name = field_text(text->object, "hidden_act");
    if (text_equal(name, "situ")) {
        shape->gate_cap = positive_or(text, "activation_situ_beta", 1);
        shape->up_cap = positive_or(text, "activation_situ_linear_beta", 0);
    } else if (!text_equal(name, "silu")) {
        reject(text, "hidden_act", "\"situ\" or \"silu\"");
    }
}

static void read_feed_forward(const struct section *text, struct shape *shape)
{
    shape->dense_layers =
        size_min(size_within(text, "first_k_dense_replace", 0, WIDTH_LIMIT), shape->layers);
    shape->dense_width = width(text, "intermediate_size");
    shape->experts = size_within(text, "num_experts", 1, EXPERT_LIMIT);
    shape->top_k = size_within(text, "num_experts_per_token", 1,
                               shape->experts ? shape->experts : EXPERT_LIMIT);
    shape->expert_width = width(text, "moe_intermediate_size");
    const size_t most_shared = WIDTH_LIMIT / size_max(shape->expert_width, 1);
    shape->shared_width =
        shape->expert_width * size_within(text, "num_shared_experts", 0, most_shared);
    shape->latent = width_or_none(text, "routed_expert_hidden_size");
    shape->latent_norm = switch_or(text, "latent_moe_use_norm", false) && shape->latent;
    shape->renormalize = switch_or(text, "moe_renormalize", true);
    shape->routed_scale = positive_or(text, "routed_scaling_factor", 1);
}

static void read_quantization(const struct section *text, struct shape *shape)
{
    const struct section quantization =
        within(text, value_of(text, "quantization_config"), "quantization_config.");
    shape->mxfp4 = quantization.object != NULL;
    if (!shape->mxfp4)
        return;
    if (!json_is_object(quantization.object))
        reject(text, "quantization_config", "an object or null");
    require_fixed(&quantization, QUANTIZATION_FIXED);
    const char *name = NULL;
    json_t *object = NULL;
    json_object_foreach (value_of(&quantization, "config_groups"), name, object) {
        const struct section group = within(text, object, "quantization_config's ");
        const struct section weights = within(text, value_of(&group, "weights"), group.prefix);
        require_fixed(&group, GROUP_FIXED);
        require_fixed(&weights, WEIGHTS_FIXED);
    }
    static const char grouped[] = "a multiple of MXFP4's group of 32";
    if (shape->expert_width % MXFP4_GROUP)
        reject(text, "moe_intermediate_size", grouped);
    if (shape_routed_width(shape) % MXFP4_GROUP)
        reject(text, shape->latent ? "routed_expert_hidden_size" : "hidden_size", grouped);
}

static void limit_attention_widths(const struct section *text, const struct shape *shape)
{
    if (shape->kda_heads * shape->kda_dim > WIDTH_LIMIT ||
        shape->mla_heads * (shape->nope_dim + shape->rope_dim + shape->value_dim) > WIDTH_LIMIT)
        problem(text->problems,
                "%s: num_heads or num_attention_heads times the head's size is over the limit of "
                "%d; restore the file",
                text->path, WIDTH_LIMIT);
}

bool config_to_shape(const json_t *config, const char *path, struct shape *shape,
                     struct problems *problems)
{
    const size_t problems_before = problems->count;
    const struct section root = {config, path, "", problems};
    const json_t *nested = json_object_get(config, "text_config");
    const struct section text = nested ? within(&root, nested, "text_config.") : root;
    *shape = (struct shape){.nested = nested != NULL};
    if (!json_is_object(text.object)) {
        reject(&root, "text_config", "an object");
        return false;
    }
    const json_t *type = value_of(&text, "model_type");
    if (type && !text_equal(json_string_value(type), "kimi_linear") &&
        !text_equal(json_string_value(type), "kimi_k3")) {
        reject(&text, "model_type", "\"kimi_linear\"");
        return false;
    }
    if (nested && switch_or(&root, "tie_word_embeddings", false))
        reject(&root, "tie_word_embeddings", "false");
    require_fixed(&text, TEXT_FIXED);
    shape->vocabulary = width(&text, "vocab_size");
    shape->hidden = width(&text, "hidden_size");
    shape->layers = size_within(&text, "num_hidden_layers", 1, LAYER_LIMIT);
    shape->epsilon = positive(&text, "rms_norm_eps");
    shape->block_size = width_or_none(&text, "attn_res_block_size");
    read_kda(&text, shape);
    read_mla(&text, shape);
    read_activation(&text, shape);
    read_feed_forward(&text, shape);
    read_quantization(&text, shape);
    limit_attention_widths(&text, shape);
    return problems->count == problems_before;
}

json_t *config_eos_token_ids(const json_t *config, const struct shape *shape)
{
    json_t *given = json_object_get(config, "eos_token_id");
    if (!given || json_is_null(given))
        given = json_object_get(json_object_get(config, "text_config"), "eos_token_id");
    json_auto_t *listed = json_is_array(given) ? json_incref(given) : json_pack("[O*]", given);
    json_t *ids = json_array();
    for (size_t i = 0; i < json_array_size(listed); i++) {
        json_t *id = json_array_get(listed, i);
        if (json_is_integer(id) && (size_t)json_integer_value(id) < shape->vocabulary)
            json_array_append(ids, id);
    }
    return ids;
}
