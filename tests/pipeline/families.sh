#!/usr/bin/env bash
# Tiny models that between them have every block, against what transformers and PEFT made of tests/families.
source "$(dirname "$0")/../harness.sh"
source "$(dirname "$0")/../checkpoints.sh"
source "$(dirname "$0")/../jobs.sh"

FAMILIES=(llama granitemoe olmoe gpt_oss qwen3_5_moe deepseek_v3)

copy_family() {
    use_case "$1"
    rm -rf model
    cp -r --no-preserve=mode "$golden/model" model
}

# rename FILE OLD NEW: in the header, where NEW is no longer than OLD.
rename() {
    local padding=$((${#2} - ${#3}))
    LC_ALL=C sed -i "1s/$2\"/$3\"$(printf "%${padding}s")/g" "$1"
}

test_every_kernel_set_matches_with_any_threads() {
    use_optimised_build
    for name in "${FAMILIES[@]}"; do
        use_case "$name"
        for isa in portable avx2 avx512; do
            [[ $isa == portable ]] || grep -qw "${isa/512/512bw}" /proc/cpuinfo || continue
            dump_matches "$name.$isa.1" --isa "$isa" --threads 1
            dump_case --out "$name.$isa.3" --isa "$isa" --threads 3
            cmp "$name.$isa.1" "$name.$isa.3"
        done
        training_matches "$name"
        dump_case --out "$name.bf16" --precision bf16
        match --case "$golden" --bf16 "$name.bf16"
    done
}

test_small_chunks_in_the_least_memory_under_the_sanitizers() {
    local small=(--chunk-tokens 7 --head-rows 37)
    for name in "${FAMILIES[@]}"; do
        use_case "$name"
        memory=$(least_memory dump_case --out "$name.dump" "${small[@]}")
        dump_matches "$name.dump" "${small[@]}" --memory "$memory"
    done
}

# A small batch takes the prompt in pieces, each rotated from where the last ended.
test_greedy_tokens_are_those_of_transformers() {
    for name in "${FAMILIES[@]}"; do
        use_case "$name"
        for batch in auto 7; do
            same "$(lazylora generate --model "$golden/model" --adapter "$golden/adapter" --json \
                --precision fp32 --max-tokens 12 --ignore-eos --batch-tokens "$batch" \
                --prompt-ids 5,6,7,8 --prompt-ids "$(jq -r '.greedy.prompt | join(",")' "$golden/case.json")" |
                jq -sc '.[1].ids')" "$(jq -c .greedy.with_adapter "$golden/case.json")"
        done
    done
}

test_a_device_matches_too() {
    use_optimised_build
    for name in "${FAMILIES[@]}"; do
        use_case "$name"
        lazylora plan "${inputs[@]}" --device gpu 2>&1 >/dev/null | grep -E 'OpenCL|no device' |
            grep -v 'not a GPU' && skip "there is no OpenCL device"
        dump_matches "$name.dump" --device gpu
    done
}

test_integers_stay_close_to_floats_in_every_weight_format() {
    use_optimised_build
    for name in gpt_oss deepseek_v3; do
        use_case "$name"
        lazylora train "${inputs[@]}" --adapter "$golden/adapter" --precision int8 --steps 1 --run "$name"
        # shellcheck disable=SC2016  # jq's variables
        holds "$name/metrics.jsonl" 'first.grad_norm / $case[0].steps[0].grad_norm - 1 | fabs < 0.02' \
            --slurpfile case "$golden/case.json"
        # shellcheck disable=SC2016
        holds "$name/metrics.jsonl" 'first.loss / $case[0].steps[0].loss - 1 | fabs < 5e-3' --slurpfile case "$golden/case.json"
    done
}

test_a_trunk_a_cache_and_variants_change_no_bit() {
    use_optimised_build
    for name in "${FAMILIES[@]}"; do
        use_case "$name"
        local flags=("${inputs[@]}" --layers 1-2 --steps 2 --batch-tokens 160)
        lazylora trunk --model "$golden/model" --out "$name.trunk"
        lazylora train "${flags[@]}" --run "$name.plain" --no-cache
        lazylora train "${flags[@]}" --run "$name.fast" --trunk "$name.trunk" --cache "$name.cache"
        same_adapter "$name.plain" "$name.fast"
        holds "$name.fast/logs/timeline.jsonl" 'map(.layer) | min == 1'
        lazylora train "${flags[@]}" --run "$name.both" --variant same:lr=5e-4 --variant other:rank=2
        same_adapter "$name.plain" "$name.both/variants/same"
    done
}

test_the_other_commands() {
    use_optimised_build
    for name in "${FAMILIES[@]}"; do
        use_case "$name"
        lazylora check --model "$golden/model"
        lazylora gradcheck "${inputs[@]}" --adapter "$golden/adapter"
        lazylora eval "${inputs[@]}" --adapter "$golden/adapter" --precision fp32 --json >measured
        # shellcheck disable=SC2016  # jq's variables
        holds measured 'any(.. | numbers; . / $case[0].steps[0].loss - 1 | fabs < 1e-5)' \
            --slurpfile case "$golden/case.json"
    done
    lazylora trace "${inputs[@]}" --out traces
    lazylora analyze traces >/dev/null
    lazylora report traces
}

test_a_killed_step_ends_in_the_same_bits() {
    use_optimised_build
    use_case granitemoe
    train_case --run whole
    train_case --run killed --reader 'lazylora-mock-reader --delay 0.02' --read-depth 1 &
    eventually grep -qs '"layer": \?1' killed/logs/timeline.jsonl
    pkill -KILL -f "lazylora-compute $PWD/killed"
    wait $! && fail "the run ended before the kill"
    train_case --run killed
    same_adapter whole killed
}

test_the_names_of_transformers_modules_are_read_too() {
    copy_family granitemoe
    rename model/model.safetensors router.layer.weight router.weight
    rename model/model.safetensors output_linear.weight experts.down_proj
    inputs[1]=model
    dump_matches dump
}

test_keys_that_would_change_the_maths_are_refused_by_name() {
    local key
    copy_family llama
    while read -r key value; do
        jq --argjson value "$value" ".$key = \$value" "$golden/model/config.json" >model/config.json
        refused 2 "$key" lazylora plan --model model --data "$golden/data.jsonl"
    done <<'END'
model_type "mistral"
sliding_window 16
attention_bias true
mlp_bias true
attention_dropout 0.1
hidden_act "gelu"
is_causal false
partial_rotary_factor 0.5
num_key_value_heads 3
head_dim 7
rope_parameters.rope_type "dynamic"
rope_parameters.mscale 0.7
rope_scaling {"rope_type": "linear", "factor": 2}
quantization_config {"quant_method": "gptq"}
END
    jq '. + {sliding_window: null, unsloth_fixed: true, _name_or_path: "x"}' \
        "$golden/model/config.json" >model/config.json
    lazylora check --model model
}

test_kimi_k31_is_k3_up_to_its_indexers_limit() {
    use_optimised_build
    copy_model k31
    for change in '.model_type = "kimi_k31"' '.text_config.dsa_config = {index_topk: 2048}'; do
        jq "$change" "$DEMO/model/config.json" >k31/config.json
        refused 2 'dsa_config' lazylora plan --model k31 --data "$DEMO/train.jsonl"
    done
    edit_json k31/config.json '.model_type = "kimi_k31" | .text_config.dsa_config = {index_topk: 20, dsa_layers: [4]}'
    jq -nc '{input_ids: [range(20)]}' >rows.jsonl
    same "$(lazylora eval --model k31 --data rows.jsonl --json | jq .base.loss)" \
        "$(lazylora eval --model "$DEMO/model" --data rows.jsonl --json | jq .base.loss)"
    lazylora generate --model k31 --prompt-ids 1,2,3 --max-tokens 18
    refused 2 'index_topk of 20' lazylora generate --model k31 --prompt-ids 1,2,3 --max-tokens 19
    jq -nc '{input_ids: [range(21)]}' >>rows.jsonl
    for command in plan eval "trace --out traces" "train --run run" "dump --out dump"; do
        # shellcheck disable=SC2086  # a command and its flags
        refused 2 'line 2: .*index_topk of 20.*--max-length 20' lazylora $command --model k31 --data rows.jsonl
    done
}

test_kimis_config_is_read_as_transformers_saves_it_again() {
    copy_model k3
    edit_json k3/config.json '.quantization_config = .text_config.quantization_config |
        .text_config.rope_parameters = {rope_type: "default", rope_theta: 10000}'
    same "$(lazylora check --model k3 --json | jq .fingerprint)" \
        "$(lazylora check --model "$DEMO/model" --json | jq .fingerprint)"
    mv k3/config.json saved.json
    local change said
    while IFS='#' read -r change said; do
        jq "$change" saved.json >k3/config.json
        refused 2 "$said" lazylora plan --model k3 --data "$DEMO/train.jsonl"
    done <<'END'
.quantization_config.format = "int"#quantization_config is not implemented
.text_config.rope_parameters.rope_type = "yarn"#rope_parameters.rope_type
.text_config.routed_expert_hidden_size = 40#group of 32, but routed_expert_hidden_size is 40
END
}

test_what_would_misread_packed_weights_is_refused() {
    local name change said
    while IFS='#' read -r name change said; do
        copy_family "$name"
        edit_json model/config.json "$change"
        refused 2 "$said" lazylora plan --model model --data "$golden/data.jsonl"
    done <<'END'
gpt_oss#del(.quantization_config)#quantization_config is missing
gpt_oss#.attention_bias = false#_proj.bias has no place
gpt_oss#.layer_types[1] = "chunked_attention"#layer_types
deepseek_v3#del(.quantization_config)#weight_scale_inv has no place
deepseek_v3#.quantization_config.weight_block_size = [64, 64]#weight_block_size
deepseek_v3#.quantization_config.activation_scheme = "static"#activation_scheme
deepseek_v3#.scoring_func = "softmax"#scoring_func
deepseek_v3#.n_group = 3#n_group
gpt_oss#.intermediate_size = 40#but intermediate_size is 40
olmoe#del(.num_experts, .num_local_experts)#num_local_experts is missing
olmoe#.clip_qkv = 8#clip_qkv
qwen3_5_moe#.text_config.linear_value_head_dim = 20#linear_value_head_dim
END
    copy_family deepseek_v3
    rename model/model.safetensors model.layers.1.self_attn.o_proj.weight_scale_inv other
    refused 1 'layers.1.self_attn.o_proj.weight_scale_inv is missing' lazylora check --model model
    refused 2 'FP8.*--format peft' lazylora export --model "$golden/model" --adapter "$golden/adapter" --format merged --out merged
}

test_a_merged_model_has_the_adapters_loss() {
    use_optimised_build
    for name in olmoe qwen3_5_moe; do
        use_case "$name"
        lazylora export --model "$golden/model" --adapter "$golden/adapter" --format merged --dtype fp32 --out "$name"
        lazylora eval --model "$name" --data "$golden/data.jsonl" --precision fp32 --json >measured
        # shellcheck disable=SC2016  # jq's variables
        holds measured 'first.base.loss / $case[0].steps[0].loss - 1 | fabs < 1e-5' --slurpfile case "$golden/case.json"
    done
}

test_tensors_that_the_family_lacks_or_does_not_use_are_refused_by_name() {
    copy_family llama
    rename model/model.safetensors 1.post_attention_layernorm.weight 1.self_attn.q_norm.weight
    refused 1 'layers.1.self_attn.q_norm.weight has no place' lazylora check --model model
    grep -q 'layers.1.post_attention_layernorm.weight is missing' refused.err

    copy_family llama
    edit_json model/config.json '.num_hidden_layers = 2'
    refused 1 'layers.2.input_layernorm.weight has no place' lazylora check --model model

    copy_family granitemoe
    edit_json model/config.json '.tie_word_embeddings = false | .num_local_experts = 11'
    refused 1 'lm_head.weight is missing' lazylora check --model model
    grep -Fq 'input_linear.weight has the shape [12, 36, 40], where config.json implies [11, 36, 40]' refused.err

    copy_family granitemoe
    rename model/model.safetensors 0.block_sparse_moe.input_linear.weight 0.other
    refused 1 'has 2 problems' lazylora check --model model
}

run_tests
