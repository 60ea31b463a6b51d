/* Kimi-Linear: KDA and MLA layers, sigmoid routing and shared experts. Kimi K3 is the same model
   with more of its switches on, inside one that also sees images. K3.1 adds an indexer. */
#include "proto/model/families/parts/parts.h"
#include "proto/util/alloc.h"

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

/* The file counts layers from 1. */
static bool mark_layers(const struct section *kda, const char *key, size_t layers, bool *marked)
{
    const json_t *list = section_value(kda, key);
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
        section_reject(kda, key, wanted);
    return valid;
}

static void read_layer_pattern(const struct section *kda, struct shape *shape)
{
    bool is_kda[LAYER_LIMIT] = {0}, is_mla[LAYER_LIMIT] = {0};
    const bool listed = mark_layers(kda, "kda_layers", shape->layers, is_kda);
    for (size_t layer = 0; layer < shape->layers; layer++)
        shape->attention[layer] = is_kda[layer] ? ATTENTION_KDA : ATTENTION_MLA;
    if (!section_value(kda, "full_attn_layers") || !listed ||
        !mark_layers(kda, "full_attn_layers", shape->layers, is_mla))
        return;
    for (size_t layer = 0; layer < shape->layers; layer++) {
        if (is_kda[layer] != is_mla[layer])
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
        section_within(text, section_value(text, "linear_attn_config"), "linear_attn_config.");
    if (!json_is_object(kda.object)) {
        section_reject(text, "linear_attn_config",
                       "an object with kda_layers and full_attn_layers");
        return;
    }
    if (shape->layers)
        read_layer_pattern(&kda, shape);
    shape->kda_heads = section_width(&kda, "num_heads");
    shape->kda_dim = section_width(&kda, "head_dim");
    if (shape->kda_heads * shape->kda_dim > WIDTH_LIMIT)
        problem(kda.problems,
                "%s: num_heads times the head's size is over the limit of %d; restore the file",
                kda.path, WIDTH_LIMIT);
    shape->conv_taps = section_size(&kda, "short_conv_kernel_size", 1, CONV_TAPS_LIMIT);
    shape->full_rank_gate = section_switch_or(&kda, "use_full_rank_gate", false);
    shape->decay_bound = json_number_value(section_value(&kda, "gate_lower_bound"));
    if (section_value(&kda, "gate_lower_bound") && !(shape->decay_bound < 0))
        section_reject(&kda, "gate_lower_bound", "a negative number or null");
    if (shape->layers)
        section_refuse_unread(&kda, NULL);
}

static void read_activation(const struct section *text, struct shape *shape)
{
    const char *name = json_string_value(section_value(text, "hidden_act"));
    if (text_equal(name, "situ")) {
        shape->gate_cap = section_positive_or(text, "activation_situ_beta", 1);
        shape->up_cap = section_positive_or(text, "activation_situ_linear_beta", 0);
    } else if (!text_equal(name, "silu")) {
        section_reject(text, "hidden_act", "\"situ\" or \"silu\"");
    }
}

static void read_feed_forward(const struct section *text, struct shape *shape)
{
    shape->dense_layers =
        size_min(section_size(text, "first_k_dense_replace", 0, WIDTH_LIMIT), shape->layers);
    shape->dense_width = section_width(text, "intermediate_size");
    shape->experts = section_size(text, "num_experts", 1, EXPERT_LIMIT);
    shape->top_k = section_size(text, "num_experts_per_token", 1,
                                shape->experts ? shape->experts : EXPERT_LIMIT);
    shape->expert_width = section_width(text, "moe_intermediate_size");
    const size_t most_shared = WIDTH_LIMIT / size_max(shape->expert_width, 1);
    shape->shared_width =
        shape->expert_width * section_size(text, "num_shared_experts", 0, most_shared);
    shape->latent = section_width_or_none(text, "routed_expert_hidden_size");
    shape->latent_norm = section_switch_or(text, "latent_moe_use_norm", false) && shape->latent;
    shape->renormalize = section_switch_or(text, "moe_renormalize", true);
    shape->routed_scale = section_positive_or(text, "routed_scaling_factor", 1);
}

static void read_mxfp4(const struct section *text, struct shape *shape)
{
    const struct section quantization =
        section_within(text, section_value(text, "quantization_config"), "quantization_config.");
    shape->mxfp4 = quantization.object != NULL;
    if (!shape->mxfp4)
        return;
    if (!json_is_object(quantization.object))
        section_reject(text, "quantization_config", "an object or null");
    section_require(&quantization, QUANTIZATION_FIXED);
    const char *name = NULL;
    json_t *object = NULL;
    json_object_foreach (section_value(&quantization, "config_groups"), name, object) {
        const struct section group = section_within(text, object, "quantization_config's ");
        const struct section weights =
            section_within(text, section_value(&group, "weights"), group.prefix);
        section_require(&group, GROUP_FIXED);
        section_require(&weights, WEIGHTS_FIXED);
    }
    require_whole_groups(text, shape, "moe_intermediate_size");
}

/* transformers saves these beside the keys that they follow from, and would go by them. */
static void require_restatements(const struct section *text, const struct shape *shape)
{
    json_auto_t *restated = json_pack(
        "{s:[], s:[], s:I, s:I, s:I, s:I}", "layer_types", "mlp_layer_types", "linear_num_heads",
        (json_int_t)shape->kda_heads, "linear_head_dim", (json_int_t)shape->kda_dim,
        "linear_conv_kernel_dim", (json_int_t)shape->conv_taps, "qk_head_dim",
        (json_int_t)shape->nope_dim + (json_int_t)shape->rope_dim);
    for (size_t layer = 0; layer < shape->layers; layer++) {
        const bool is_kda = shape->attention[layer] == ATTENTION_KDA;
        json_array_append_new(json_object_get(restated, "layer_types"),
                              json_string(is_kda ? "linear_attention" : "full_attention"));
        json_array_append_new(json_object_get(restated, "mlp_layer_types"),
                              json_string(shape_has_experts(shape, layer) ? "sparse" : "dense"));
    }
    AUTO_FREE char *fixed = json_dumps(restated, 0);
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (restated, key, value)
        section_value(text, key); /* known keys, even when they are not compared */
    if (!text->problems->count)   /* or a size that could not be read would be demanded as 0 */
        section_require(text, fixed);
    const struct section rotary =
        section_within(text, section_value(text, "rope_parameters"), "rope_parameters.");
    section_require(&rotary, "{\"rope_type\": \"default\"}");
}

static void read_config(const struct section *text, struct shape *shape)
{
    section_require(text, TEXT_FIXED);
    shape->epsilon = section_positive(text, "rms_norm_eps");
    shape->block_size = section_width_or_none(text, "attn_res_block_size");
    read_kda(text, shape);
    read_latent_attention(text, shape);
    shape->mla_gate = section_switch_or(text, "mla_use_output_gate", false);
    read_activation(text, shape);
    read_feed_forward(text, shape);
    require_restatements(text, shape);
    read_mxfp4(text, shape);
}

static void read_indexed_config(const struct section *text, struct shape *shape)
{
    read_config(text, shape);
    const struct section indexer =
        section_within(text, section_value(text, "dsa_config"), "dsa_config.");
    shape->index_top_k = section_width(&indexer, "index_topk");
    section_refuse_unread(&indexer, (const char *const[]){"index*", "dsa_layers", NULL});
}

static const char *const MODEL_TYPES[] = {"kimi_k3", "kimi_linear", NULL};

/* No layer rotates, one group of experts leaves nothing to choose by groups, and we read text. */
static const char *const IDLE_KEYS[] = {
    "head_dim",          "rope_theta",
    "use_grouped_topk",  "num_nextn_predict_layers",
    "activation_situ_*", "vision_config",
    "image_placeholder", "ignore_index",
    "pretraining_tp",    NULL,
};

static const char *const PATHS[ROLE_COUNT] = {
    [ROLE_ROUTER] = "block_sparse_moe.gate",
    [ROLE_ROUTER_BIAS] = "block_sparse_moe.gate.e_score_correction_bias",
    [ROLE_LATENT_DOWN] = "block_sparse_moe.routed_expert_down_proj",
    [ROLE_LATENT_NORM] = "block_sparse_moe.routed_expert_norm",
    [ROLE_LATENT_UP] = "block_sparse_moe.routed_expert_up_proj",
    [ROLE_SHARED_GATE] = "block_sparse_moe.shared_experts.gate_proj",
    [ROLE_SHARED_UP] = "block_sparse_moe.shared_experts.up_proj",
    [ROLE_SHARED_DOWN] = "block_sparse_moe.shared_experts.down_proj",
    [ROLE_EXPERT_GATE] = "block_sparse_moe.experts.w1",
    [ROLE_EXPERT_UP] = "block_sparse_moe.experts.w3",
    [ROLE_EXPERT_DOWN] = "block_sparse_moe.experts.w2",
};

/* Kimi K3 has no class in transformers: its own code keeps the checkpoint's names. */
static const struct tensor_spelling LINEAR_SPELLINGS[] = {
    /* save_pretrained() undoes its renaming of block_sparse_moe in the dense layers too. */
    {"block_sparse_moe.gate_proj.weight", ROLE_MLP_GATE, .role_count = 1},
    {"block_sparse_moe.up_proj.weight", ROLE_MLP_UP, .role_count = 1},
    {"block_sparse_moe.down_proj.weight", ROLE_MLP_DOWN, .role_count = 1},

    {"self_attn.conv1d.weight", ROLE_Q_CONV, .role_count = 3},
    {"self_attn.forget_gate.A_log", ROLE_A_LOG, .role_count = 1},
    {"self_attn.forget_gate.dt_bias", ROLE_DT_BIAS, .role_count = 1},
    {"self_attn.forget_gate.f_a_proj.weight", ROLE_F_A, 1, .in_transformers = HELD_IN_MODULE},
    {"self_attn.forget_gate.f_b_proj.weight", ROLE_F_B, 1, .in_transformers = HELD_IN_MODULE},
    {"mlp.shared_experts.gate_proj.weight", ROLE_SHARED_GATE, 1, .in_transformers = HELD_IN_MODULE},
    {"mlp.shared_experts.up_proj.weight", ROLE_SHARED_UP, 1, .in_transformers = HELD_IN_MODULE},
    {"mlp.shared_experts.down_proj.weight", ROLE_SHARED_DOWN, 1, .in_transformers = HELD_IN_MODULE},
    {"mlp.gate.e_score_correction_bias", ROLE_ROUTER_BIAS, .role_count = 1},
    {"mlp.gate.weight", ROLE_ROUTER, 1, .in_transformers = HELD_AS_PARAMETER},
    {"mlp.experts.gate_up_proj", ROLE_EXPERT_GATE, 2, true, .in_transformers = HELD_AS_PARAMETER},
    {"mlp.experts.down_proj", ROLE_EXPERT_DOWN, 1, true, .in_transformers = HELD_AS_PARAMETER},
    {0},
};

#define DEFAULT_TARGETS                                                                           \
    (ROLE_BIT(ROLE_Q) | ROLE_BIT(ROLE_V) | ROLE_BIT(ROLE_Q_B) | ROLE_BIT(ROLE_KV_B) | MLP_ROLES | \
     EXPERT_ROLES)
/* With the routed experts, these are what SGLang has served on Kimi K3. */
#define PORTABLE_TARGETS (ROLE_BIT(ROLE_O) | ROLE_BIT(ROLE_Q_A) | ROLE_BIT(ROLE_KV_A) | MLP_ROLES)

#define KIMI_TRAITS                                                                              \
    .idle_keys = IDLE_KEYS, .paths = PATHS, .has_spare_layers = true, .has_built_in_chat = true, \
    .default_targets = DEFAULT_TARGETS, .portable_targets = PORTABLE_TARGETS,                    \
    .sglang_targets = PORTABLE_TARGETS | EXPERT_ROLES

const struct family KIMI_LINEAR = {
    .name = "kimi_linear",
    .model_types = MODEL_TYPES,
    .telltale_key = "num_experts_per_token",
    .is_implied = true,
    .read_config = read_config,
    .spellings = LINEAR_SPELLINGS,
    KIMI_TRAITS,
    .gguf = {"kimi-linear", .targets = ROLE_BIT(ROLE_O) | GGUF_FEED_TARGETS},
};

const struct family KIMI_K3 = {
    .name = "kimi_k3",
    .model_types = MODEL_TYPES,
    .telltale_key = "num_experts_per_token",
    .nested = true,
    .is_implied = true,
    .read_config = read_config,
    .stem = "language_model.model.",
    KIMI_TRAITS,
    .needs_remote_code = true,
    .gguf = {"kimi-k3", .targets = EXPERT_ROLES},
};

const struct family KIMI_K31 = {
    .name = "kimi_k31",
    .model_types = (const char *const[]){"kimi_k31", "kimi_linear", NULL},
    .nested = true,
    .read_config = read_indexed_config,
    .stem = "language_model.model.",
    KIMI_TRAITS,
    .needs_remote_code = true,
    .gguf = {"kimi-k31", .targets = EXPERT_ROLES},
};
