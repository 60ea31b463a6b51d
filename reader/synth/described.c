#include "reader/synth/described.h"

#include "proto/model/families/parts/parts.h"
#include "proto/util/alloc.h"
#include "proto/util/embed.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"
#include "reader/checkpoint/config.h"
#include "reader/synth/vocabulary.h"

EMBED(GPT_OSS_CONFIG, "reader/synth/presets/gpt-oss-120b.json");
EMBED(QWEN_CONFIG, "reader/synth/presets/qwen3.5-35b-a3b.json");
EMBED(DEEPSEEK_CONFIG, "reader/synth/presets/deepseek-v3.json");

static const char *text_of_preset(const char *name)
{
    return text_equal(name, "gpt-oss-120b")      ? GPT_OSS_CONFIG
           : text_equal(name, "qwen3.5-35b-a3b") ? QWEN_CONFIG
           : text_equal(name, "deepseek-v3")     ? DEEPSEEK_CONFIG
                                                 : NULL;
}

bool synth_is_described(const struct synth_flags *flags)
{
    return flags->config || text_of_preset(flags->preset);
}

static void replace_size(json_t *text, const char *key, size_t value)
{
    if (json_object_get(text, key))
        field_set_size(text, key, value);
}

static void set_experts(json_t *text, size_t experts)
{
    for (const char *const *key = EXPERT_COUNT_KEYS; *key; key++)
        replace_size(text, *key, experts);
    const size_t top_k = size_min(experts, field_size(text, "num_experts_per_tok")),
                 groups = size_max(1, field_size(text, "n_group"));
    replace_size(text, "num_experts_per_tok", top_k);
    if (experts % groups || experts / groups < size_max(2, top_k)) {
        replace_size(text, "n_group", 1);
        replace_size(text, "topk_group", 1);
    }
}

static void set_layers(json_t *text, size_t layers)
{
    static const char *const LISTS[] = {"layer_types", "mlp_layer_types", "indexer_types"};
    field_set_size(text, "num_hidden_layers", layers);
    for (size_t i = 0; i < COUNT_OF(LISTS); i++)
        while (json_array_remove(json_object_get(text, LISTS[i]), layers) == 0)
            continue;
    const char *key = NULL;
    json_t *numbers = NULL; /* Kimi's, which count from 1 */
    json_object_foreach (json_object_get(text, "linear_attn_config"), key, numbers)
        for (size_t i = json_array_size(numbers); i-- > 0;)
            if (json_integer_value(json_array_get(numbers, i)) > (json_int_t)layers)
                json_array_remove(numbers, i);
}

static int set_pattern(json_t *text, const char *pattern)
{
    json_t *types = json_array();
    json_object_set_new(text, "layer_types", types);
    for (const char *letter = pattern; *letter; letter++)
        json_array_append_new(types, json_string(*letter == 'W'   ? "sliding_attention"
                                                 : *letter == 'D' ? "linear_attention"
                                                                  : "full_attention"));
    if (pattern[strspn(pattern, "GWD")] || strlen(pattern) != field_size(text, "num_hidden_layers"))
        return REFUSE("--attention takes a G, a W or a D for each of this model's --layers");
    return STATUS_OK;
}

int described_config(const struct synth_flags *flags, json_t **config, struct shape *shape)
{
    if (flags->config && flags->given.preset)
        return REFUSE("--config and --preset each describe a model; give one of them");
    if (flags->config)
        TRY(file_load_json(flags->config, config));
    else
        *config = json_loads(text_of_preset(flags->preset), 0, NULL);
    json_t *nested = json_object_get(*config, "text_config"), *text = nested ? nested : *config;
    if (flags->layers || flags->attention)
        set_layers(text, flags->layers ? flags->layers : strlen(flags->attention));
    if (flags->attention)
        TRY(set_pattern(text, flags->attention));
    if (flags->given.dense_layers) {
        replace_size(text, "first_k_dense_replace", flags->dense_layers);
        json_object_del(text, "mlp_layer_types");
    }
    if (flags->experts)
        set_experts(text, flags->experts);
    if (flags->vocab)
        field_set_size(text, "vocab_size", flags->vocab);

    AUTO_PROBLEMS struct problems problems = problems_none();
    config_to_shape(*config, flags->config ? flags->config : flags->preset, shape, &problems);
    TRY(problems_status(&problems));
    if (flags->given.dense_layers &&
        shape->dense_layers != size_min(flags->dense_layers, shape->layers))
        return REFUSE("this model has no leading dense layers to choose; leave out --dense-layers");
    if (shape->vocabulary > VOCABULARY_LIMIT)
        return REFUSE("synth's limit is %d tokens; give a smaller --vocab", VOCABULARY_LIMIT);
    vocabulary_describe(shape->vocabulary, *config);
    vocabulary_describe(shape->vocabulary, text);
    preset_mark(*config, flags);
    return STATUS_OK;
}
