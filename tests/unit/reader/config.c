#include "reader/checkpoint/config.h"
#include "proto/util/alloc.h"
#include "reader/checkpoint/names.h"
#include "reader/synth/preset.h"

#include <criterion/criterion.h>

TestSuite(config, .timeout = 60);

static json_t *load(const char *path)
{
    json_t *config = NULL;
    if (strstr(path, "shared") && !file_exists(path))
        cr_skip_test("../shared/data is not here");
    cr_assert_eq(file_load_json(path, &config), STATUS_OK);
    return config;
}

static int parse(const json_t *config, struct shape *shape)
{
    AUTO_PROBLEMS struct problems problems = problems_none();
    cr_assert_eq(config_to_shape(config, "config.json", shape, &problems), problems.count == 0);
    return problems_status(&problems);
}

static struct shape k3_preset(void)
{
    const struct synth_flags flags = {.preset = "k3"};
    struct shape shape;
    cr_assert_eq(preset_shape(&flags, &shape), STATUS_OK);
    return shape;
}

Test(config, the_real_config_is_the_k3_preset)
{
    json_auto_t *config = load("../shared/data/kimi-k3/config.json");
    struct shape real, preset = k3_preset();
    cr_assert_eq(parse(config, &real), STATUS_OK, "%s", error_message());
    json_auto_t *found = shape_to_json(&real), *wanted = shape_to_json(&preset);
    cr_assert(json_equal(found, wanted));
    json_auto_t *eos = config_eos_token_ids(config, &real), *wanted_eos = json_pack("[i]", 163586);
    cr_assert(json_equal(eos, wanted_eos));
}

Test(config, the_flat_form_has_no_bank_and_no_caps)
{
    json_auto_t *config = load("tests/oracle/cases/kimi_linear/model/config.json");
    struct shape shape;
    cr_assert_eq(parse(config, &shape), STATUS_OK);
    cr_assert(shape.family == &KIMI_LINEAR && !shape.block_size && !shape.gate_cap &&
              !shape.decay_bound);
    cr_assert(!shape.mxfp4 && !shape.latent && !shape.q_rank && shape.routed_scale == 2.446);
    cr_assert(shape.attention[1] == ATTENTION_KDA && shape.attention[2] == ATTENTION_MLA &&
              shape.mla_epsilon == 1e-6);
}

Test(config, what_we_would_compute_wrongly_is_refused_by_name)
{
    static const char *const cases[][2] = {
        {"{\"hidden_act\": \"gelu\"}", "hidden_act is \"gelu\""},
        {"{\"hidden_size\": null}", "hidden_size is null"},
        {"{\"hidden_size\": \"128\"}", "hidden_size"},
        {"{\"vocab_size\": -1}", "vocab_size"},
        {"{\"rms_norm_eps\": 0}", "rms_norm_eps"},
        {"{\"num_hidden_layers\": 100000}", "num_hidden_layers"},
        {"{\"num_hidden_layers\": 5}", "layer 5 is in neither"},
        {"{\"num_experts_per_token\": 33}", "num_experts_per_token is 33"},
        {"{\"num_expert_group\": 8}", "num_expert_group"},
        {"{\"num_key_value_heads\": 1}", "num_key_value_heads"},
        {"{\"mla_use_nope\": false}", "mla_use_nope"},
        {"{\"moe_renormalize\": 1}", "moe_renormalize"},
        {"{\"moe_router_activation_func\": \"softmax\"}", "moe_router_activation_func"},
        {"{\"moe_intermediate_size\": 48}", "moe_intermediate_size"},
        {"{\"tie_word_embeddings\": true}", "tie_word_embeddings"},
        {"{\"model_type\": \"llama\"}", "text_config"},
        {"{\"linear_attn_config\": 3}", "linear_attn_config"},
        {"{\"linear_attn_config\": {\"kda_layers\": [0, 1, 2]}}", "kda_layers"},
        {"{\"linear_attn_config\": {\"full_attn_layers\": [3, 4]}}", "layer 3 is in both"},
        {"{\"linear_attn_config\": {\"gate_lower_bound\": 5}}", "gate_lower_bound"},
        {"{\"quantization_config\": {\"quant_method\": \"fp8\"}}", "quant_method"},
        {"{\"quantization_config\": {\"config_groups\": {\"g\": {\"weights\": {\"group_size\": "
         "16}}}}}",
         "group_size is 16"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *config = load("pipelines/demo/model/config.json");
        json_auto_t *change = json_loads(cases[i][0], 0, NULL);
        cr_assert_eq(json_object_update_recursive(json_object_get(config, "text_config"), change),
                     0);
        cr_assert_eq(parse(config, &(struct shape){0}), STATUS_BAD_INPUT, "%s", cases[i][0]);
        cr_assert(strstr(error_message(), cases[i][1]), "%s", error_message());
    }
}

Test(config, a_missing_section_is_the_only_problem_named)
{
    json_auto_t *config = load("pipelines/demo/model/config.json");
    json_t *text = json_object_get(config, "text_config");
    json_object_set(text, "linear_head_dim",
                    json_object_get(json_object_get(text, "linear_attn_config"), "head_dim"));
    cr_assert_eq(parse(config, &(struct shape){0}), STATUS_OK, "%s", error_message());
    json_object_del(text, "linear_attn_config");
    cr_assert_eq(parse(config, &(struct shape){0}), STATUS_BAD_INPUT);
    cr_assert(strstr(error_message(), "linear_attn_config is missing"), "%s", error_message());
    cr_assert_not(strstr(error_message(), "linear_head_dim"), "%s", error_message());
}

Test(config, the_other_engines_bad_configs_are_refused)
{
    static const char *const cases[][2] = {{"bad_layer_index", "full_attn_layers"},
                                           {"bad_topk", "num_experts_per_token is 128"},
                                           {"no_layermap", "kda_layers"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *path = text_printf("../shared/data/kimi-k3-in-c/cfg/%s.json", cases[i][0]);
        json_auto_t *config = load(path);
        cr_assert_eq(parse(config, &(struct shape){0}), STATUS_BAD_INPUT);
        cr_assert(strstr(error_message(), cases[i][1]), "%s", error_message());
    }
}

Test(config, every_tensor_is_known_again_by_its_name)
{
    struct shape shape = k3_preset();
    shape.experts = 12;
    for (size_t number = 0; number < tensor_number_limit(&shape); number++) {
        struct tensor_id id, parsed;
        if (!tensor_numbered(&shape, number, &id))
            continue;
        AUTO_FREE char *name = tensor_id_name(&shape, id);
        cr_assert(tensor_id_parse(&shape, name, &parsed) == NAME_NEEDED &&
                      tensor_number(&shape, parsed) == number,
                  "%s", name);
    }
}

Test(config, a_tensor_that_the_maths_would_miss_is_unexpected)
{
    static const struct {
        const char *name;
        enum name_kind kind;
    } cases[] = {
        {"0.self_attn.q_proj.bias", NAME_UNEXPECTED},
        {"0.self_attn.q_proj.weight_scale_inv", NAME_UNEXPECTED},
        {"0.self_attn.kv_b_proj.weight", NAME_UNEXPECTED},
        {"0.block_sparse_moe.experts.0.w1.weight_packed", NAME_UNEXPECTED},
        {"1.block_sparse_moe.experts.0.w1.weight", NAME_UNEXPECTED},
        {"1.block_sparse_moe.experts.896.w1.weight_packed", NAME_UNEXPECTED},
        {"3.self_attn.rotary_emb.inv_freq", NAME_FOREIGN},
        {"3.self_attn.indexer.wk.weight", NAME_UNEXPECTED},
        {"93.input_layernorm.weight", NAME_FOREIGN},
    };
    const struct shape shape = k3_preset();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *name = text_printf("language_model.model.layers.%s", cases[i].name);
        cr_assert_eq(tensor_id_parse(&shape, name, &(struct tensor_id){0}), cases[i].kind, "%s",
                     name);
    }
}
