#include "proto/model/family.h"
#include "proto/util/fields.h"
#include "proto/util/folders.h"
#include "tests/unit/optim/job_fixture.h"

TestSuite(setup, .init = fixture_set_up, .fini = fixture_tear_down, .timeout = 60);

#define REFUSED(flags, words) \
    FAILS_SAYING(fixture_prepare(JOB_PLAN, "plan", flags), STATUS_BAD_INPUT, words)

static const json_t *planned(const char *flags)
{
    SUCCEEDS(folder_remove("plan"));
    SUCCEEDS(fixture_prepare(JOB_PLAN, "plan", flags));
    return fixture_record(0);
}

static void check_field(const json_t *record, const char *key, const char *wanted)
{
    AUTO_FREE char *text = json_dumps(json_object_get(record, key), JSON_COMPACT);
    cr_assert_str_eq(text, wanted);
}

static const json_t *export_of(const char *format)
{
    const json_t *exports = json_object_get(fixture_record(0), "exports");
    size_t i = 0;
    while (strcmp(field_text(json_array_get(exports, i), "format"), format) != 0)
        i++;
    return json_array_get(exports, i);
}

Test(setup, targets_match_whole_dotted_suffixes)
{
    const json_t *record = planned("--targets down_proj,layers.1.self_attn.o_proj,gate");
    check_field(record, "matches", "{\"down_proj\":3,\"layers.1.self_attn.o_proj\":1,\"gate\":2}");
    check_field(record, "targets",
                "{\"self_attn.o_proj\":[1],\"mlp.down_proj\":[0],\"block_sparse_moe.gate\":[1,2],"
                "\"block_sparse_moe.shared_experts.down_proj\":[1,2]}");
    check_field(planned("--targets o_proj --layers 1-2"), "targets",
                "{\"self_attn.o_proj\":[1,2]}");
}

Test(setup, the_named_sets_have_their_known_sizes_on_kimi_k3)
{
    fixture.shape = (struct shape){.family = &KIMI_K3,
                                   .vocabulary = 163840,
                                   .hidden = 7168,
                                   .layers = 93,
                                   .kda_heads = 96,
                                   .kda_dim = 128,
                                   .mla_heads = 96,
                                   .kv_rank = 512,
                                   .nope_dim = 128,
                                   .rope_dim = 64,
                                   .value_dim = 128,
                                   .q_rank = 1536,
                                   .dense_layers = 1,
                                   .dense_width = 33792,
                                   .experts = 896,
                                   .top_k = 16,
                                   .expert_width = 3072,
                                   .shared_width = 6144,
                                   .latent = 3584,
                                   .mxfp4 = true};
    for (size_t layer = 0; layer < 92; layer++)
        fixture.shape.attention[layer] = layer % 4 != 3 ? ATTENTION_KDA : ATTENTION_MLA;
    cr_assert_float_eq(field_real(planned(""), "parameters"), 150.4e6, 0.05e6);
    cr_assert(field_text(export_of("merged"), "obstacle"));
    cr_assert(strstr(field_text(export_of("gguf"), "obstacle"), "apply q_proj, v_proj, q_b_proj"));
    cr_assert_lt(field_real(export_of("peft"), "bytes"), 700e6); /* 106 GB as safetensors */
    cr_assert_float_eq(field_real(planned("--targets portable"), "parameters"), 96.0e6, 0.05e6);
    cr_assert_null(field_text(export_of("merged"), "obstacle"));
    cr_assert_float_eq(field_real(planned("--for llama.cpp"), "parameters"), 29.4e6, 0.05e6);
    cr_assert_float_eq(field_real(export_of("gguf"), "bytes"), 52.7e9, 0.05e9);
    cr_assert_float_eq(field_real(planned("--for sglang"), "parameters"), 125.4e6, 0.05e6);
    cr_assert_float_eq(field_real(planned("--for peft"), "parameters"), 150.4e6, 0.05e6);
}

Test(setup, what_matches_nothing_is_refused)
{
    REFUSED("--targets q_prj", "did you mean q_proj?");
    REFUSED("--targets o_proj,proj", "'proj' matches no");
    REFUSED("--targets lm_head", "outside the layers");
    REFUSED("--targets input_layernorm", "matches no linear module");
    REFUSED("--targets ,", "empty");
    REFUSED("--targets kv_b_proj --layers 0-1", "layer 2 has it");
    REFUSED("--layers 1-3", "0-2");
    REFUSED("--layers 2-1", "rising");
    REFUSED("--layers 1-", "not '1-'");
    REFUSED("--layers=-1", "not '-1'");
    REFUSED("--expert-groups 5", "only 4 experts");
}

Test(setup, a_job_that_does_not_train_has_only_the_adapter_it_is_given)
{
    fixture_start("run", "");
    fixture_train_to(1);
    AUTO_FREE float *wanted = fixture_values(0);
    SUCCEEDS(fixture_prepare(JOB_DUMP, "bare", ""));
    cr_assert_eq(fixture.job.adapter_count, 0);
    SUCCEEDS(fixture_prepare(JOB_DUMP, "dump", "--adapter run"));
    SUCCEEDS(fixture_restart());
    AUTO_FREE float *values = fixture_values(0);
    cr_assert_arr_eq(values, wanted, field_size(fixture_record(0), "parameters") * sizeof *values);
    cr_assert_not(file_exists("dump/checkpoints") || file_exists("dump/scratch"));
}

Test(setup, typed_flags_must_agree_with_the_adapter)
{
    fixture_start("run", "--rank 2 --alpha 5 --targets o_proj,w1 --layers 1-2 --expert-groups 2");
    fixture_train_to(1);
    REFUSED("--adapter run --rank 16", "--rank contradicts");
    REFUSED("--adapter run --alpha 32", "--alpha contradicts");
    REFUSED("--adapter run --expert-groups 1", "--expert-groups contradicts");
    REFUSED("--adapter run --targets o_proj", "--targets contradicts");
    REFUSED("--adapter run --layers 0-2", "--layers contradicts");
    REFUSED("--adapter run --layers 2", "--layers contradicts");
    cr_assert_eq(field_real(planned("--adapter run --targets w1,o_proj"), "scale"), 2.5);
    planned("--adapter run/checkpoints/step-000001 --rank 2 --alpha 5 --layers 1-2");
    cr_assert_eq(field_size(fixture_record(0), "groups"), 2);
}

Test(setup, variants_lay_their_settings_over_the_flags)
{
    const json_t *a =
        planned("--rank 3 --clip 2 --variant a:lr=1e-3,weight_decay=0.5,data=/x,y.csv "
                "--variant b.2:targets=k_proj,v_proj,rank=8");
    cr_assert(field_real(a, "lr") == 1e-3 && field_real(a, "weight_decay") == 0.5);
    cr_assert(field_size(a, "rank") == 3 && field_real(a, "clip") == 2);
    check_field(a, "data", "[\"/x,y.csv\"]");
    const json_t *b = fixture_record(1);
    cr_assert_str_eq(field_text(b, "name"), "b.2");
    cr_assert(field_real(b, "lr") == 5e-4 && field_size(b, "rank") == 8);
    check_field(b, "matches", "{\"k_proj\":2,\"v_proj\":2}");
    cr_assert_null(json_object_get(b, "data"));
}

Test(setup, bad_variants_are_refused)
{
    REFUSED("--variant lr=1e-3", "begin with a name");
    REFUSED("--variant ../up:lr=1", "begin with a name");
    REFUSED("--variant a/b", "begin with a name");
    REFUSED("--variant :lr=1", "begin with a name");
    REFUSED("--variant a --variant A", "two variants");
    REFUSED("--variant a:fast", "not KEY=VALUE");
    REFUSED("--variant a:steps=3", "cannot set 'steps'");
    REFUSED("--variant a:help=1", "cannot set 'help'");
    REFUSED("--variant a:lr=0,001", "takes a number");
    REFUSED("--variant a:rank=0", "at least 1");
    REFUSED("--variant a:targets=nope", "variant a: the target 'nope'");
}
