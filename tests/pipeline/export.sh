#!/usr/bin/env bash
# `lazylora export`: what each format holds, what it refuses, and that it appears whole.
source "$(dirname "$0")/../harness.sh"

MODEL=$CASES/small/model
EXPERTS=base_model.model.language_model.model.layers.4.block_sparse_moe.experts

# export_case CASE FORMAT FLAG...: that case's trained adapter, into out/.
export_case() {
    lazylora export --adapter "$CASES/$1/trained" --model "$CASES/$1/model" --out out --format "${@:2}"
}

# tensor FIELD NAME: from the header of the adapter in out/.
tensor() {
    local file=out/adapter_model.safetensors
    head -c $((8 + $(od -An -tu8 -N8 "$file"))) "$file" | tail -c +9 | jq -c --arg n "$2" ".[\$n].$1"
}

test_peft_has_a_pair_for_each_expert_of_the_adapted_layers() {
    export_case groups peft --dtype bf16 >said
    grep -q '^Writing .*B to ' <(head -n 1 said)
    same "$(tensor 'shape | length' "$EXPERTS.7.w2.lora_B.weight")" 2
    same "$(tensor dtype "$EXPERTS.7.w2.lora_B.weight")" '"BF16"'
    same "$(tensor dtype "$EXPERTS.w2.lora_B.weight")" null
    same "$(jq -c .layers_to_transform out/adapter_config.json)" '[4,5,6]'
    jq -e '.target_modules | index("w2")' out/adapter_config.json
}

test_the_size_is_known_beforehand() {
    local said wrote
    said=$(export_case small peft --json | jq .bytes)
    wrote=$(cat out/* | wc -c)
    ((said >= wrote && said < wrote * 11 / 10)) || fail "it said $said and wrote $wrote"
}

test_sglang_shares_the_outer_factor_and_refuses_unproven_targets() {
    refused 2 'not known to apply q_proj, v_proj, q_b_proj, kv_b_proj' export_case small sglang
    [[ ! -e out ]]
    export_case small sglang --allow-unproven
    local experts
    experts=$(jq .text_config.num_experts "$MODEL/config.json")
    same "$(tensor 'shape[0]' "$EXPERTS.w1.lora_A.weight")" 1
    same "$(tensor 'shape[0]' "$EXPERTS.w1.lora_B.weight")" "$experts"
    same "$(tensor 'shape[0]' "$EXPERTS.w2.lora_A.weight")" "$experts"
    same "$(tensor 'shape[0]' "$EXPERTS.w2.lora_B.weight")" 1
    same "$(jq -c '.target_modules[4:]' out/adapter_config.json)" '["gate_proj","up_proj","down_proj"]'

    lazylora export --adapter out --model "$MODEL" --format peft --out by-way-of-sglang
    rm -r out
    export_case small peft
    cmp out/adapter_model.safetensors by-way-of-sglang/adapter_model.safetensors
}

test_an_adapter_needs_only_the_config_and_a_merge_the_whole_model() {
    mkdir bare
    cp "$CASES"/kimi_linear/model/{config.json,model-00001*} bare
    local flags=(--adapter "$CASES/kimi_linear/trained" --model bare)
    refused 2 'model-00002' lazylora export "${flags[@]}" --format merged --out out
    rm bare/model-*
    lazylora export "${flags[@]}" --format peft --out out
    refused 2 'check --model' lazylora export "${flags[@]:0:2}" --model "$MODEL" --format peft --out x
    refused 2 'nowhere/config.json' lazylora export "${flags[@]:0:2}" --model nowhere --format peft --out x
}

test_a_failed_read_does_not_pass_for_absent_weights() {
    use_optimised_build
    FAULT_FILES='*/model/*' FAULT_AFTER=0 FAULT_WITNESS=$PWD/struck LD_PRELOAD=$BUILD/tools/faulty_read \
        refused 2 'config.json at byte 0: Input/output error' lazylora export --format peft --out out \
        --adapter "$CASES/kimi_linear/trained" --model "$CASES/kimi_linear/model"
}

test_a_merge_into_mxfp4_experts_is_refused() {
    refused 2 'quantized.*--targets portable' export_case small merged
    [[ ! -e out ]]
}

test_nothing_is_overwritten_and_the_model_is_never_written() {
    mkdir out
    echo mine >out/notes
    refused 2 'not an empty folder' export_case small peft
    same "$(ls out)" notes
    cp -r "$MODEL" model
    ln -s model alias
    refused 2 "model's folder" lazylora export --adapter "$CASES/small/trained" --model model \
        --format peft --out alias/new/out
    diff -r model "$MODEL"
}

test_an_export_appears_whole_or_not_at_all() {
    (ulimit -f 20 && refused 1 'cannot write' export_case small peft)
    [[ ! -e out && ! -e out.lazylora-partial ]]
    mkdir out out.lazylora-partial
    touch out.lazylora-partial/from-a-killed-export
    exec 3<out.lazylora-partial
    flock 3
    refused 2 'another lazylora is writing' export_case small peft
    exec 3<&-
    mkdir out.partial # the user's
    export_case small peft
    same "$(LC_ALL=C; echo out* out/*)" 'out out.partial out/README.md out/adapter_config.json out/adapter_model.safetensors'
}

GRANITE=$ROOT/tests/families/granitemoe

train_granite() {
    lazylora train --model "$GRANITE/model" --data "$GRANITE/data.jsonl" --steps 2 --rank 4 "$@"
}

# tests/peers/gguf_adapters.py holds the values to llama.cpp.
test_gguf_comes_with_a_modelfile_and_finds_the_model_from_its_run() {
    train_granite --run run --for llama.cpp 2>plan
    local said wrote
    said=$(lazylora export --adapter run --format gguf --out out --json | jq .bytes)
    wrote=$(cat out/* | wc -c)
    ((said >= wrote && said < wrote + 8192)) || fail "it said $said and wrote $wrote"
    same "$(jq '.adapters[0].exports[] | select(.engine == "llama.cpp").bytes' run/run.json)" "$said"
    grep -Eq 'llama.cpp +yes: export --format gguf writes [0-9.]+ kB' plan
    grep -Eq 'sglang +no: .*gate_proj' plan
    same "$(head -c 4 out/adapter.gguf)" GGUF
    same "$(grep -aoE 'blk\.[0-9]+\.ffn_(gate|up|down)_exps\.weight\.lora_[ab]' out/adapter.gguf | wc -l)" 18
    same "$(cat out/Modelfile)" $'FROM "./base.gguf"\nADAPTER ./adapter.gguf'

    lazylora export --adapter run/adapter --format gguf --out named --ollama-base granite3.1-moe:1b
    same "$(head -n 1 named/Modelfile)" 'FROM "granite3.1-moe:1b"'
    lazylora export --adapter run --format gguf --out filed --ollama-base 'my base.gguf'
    same "$(head -n 1 filed/Modelfile)" "FROM \"$PWD/my base.gguf\""
    local flags=(lazylora export --adapter run --out x --format)
    refused 2 'control character' "${flags[@]}" gguf --ollama-base $'a\nSYSTEM b'
    refused 2 'only for --format gguf' "${flags[@]}" peft --dtype q8_0
    refused 2 'no smaller' "${flags[@]}" peft --container pickle
    refused 2 '--model DIR is required' lazylora export --adapter "$GRANITE/adapter" --format gguf --out x
}

test_a_module_that_an_engine_would_not_apply_is_refused() {
    refused 2 'llama.cpp would not apply q_proj, v_proj, q_b_proj, kv_b_proj, mlp.gate_proj.*--for llama.cpp' \
        export_case small gguf --allow-unproven
    refused 2 'vllm is not known to take adapters for this family' export_case small vllm --allow-unproven
    [[ ! -e out ]]
}

# targets_for ENGINE MODEL FLAG...: the last word of each target, and its layers.
targets_for() {
    lazylora plan --model "$2/model" --data "$2/data.jsonl" --for "$1" --json "${@:3}" |
        jq -r '.adapters[0].targets | to_entries | map("\(.key | sub(".*\\."; ""))\(.value | join(""))") | join(" ")'
}

test_for_chooses_what_the_engine_applies_and_refuses_the_rest() {
    local linear=$CASES/kimi_linear
    same "$(targets_for llama.cpp "$CASES/small" --layers 4-5)" 'w145 w345 w245'
    same "$(targets_for llama.cpp "$linear")" \
        'o_proj24 gate_proj0 up_proj0 down_proj0 gate_proj1234 up_proj1234 down_proj1234 w11234 w31234 w21234'
    same "$(targets_for vllm "$GRANITE")" 'q_proj012 k_proj012 v_proj012 o_proj012'
    refused 2 'would not apply o_proj; take that out of --targets' targets_for llama.cpp "$linear" --targets o_proj
    refused 2 "any of the targets 'portable'" targets_for llama.cpp "$CASES/small" --targets portable
    refused 2 'begin from another --adapter' targets_for llama.cpp "$linear" --adapter "$linear/trained"
    refused 2 'vllm is not known to take adapters.*--format merged' targets_for vllm "$linear"
}

test_every_export_has_a_card_with_its_runs_facts_and_no_path() {
    local held_out='held|`<b>out.jsonl' format loss
    jq -c '{input_ids: (.input_ids | reverse)}' "$GRANITE/data.jsonl" >"$held_out"
    train_granite --run run --eval-data "$held_out" --targets portable --variant a:lr=0.01 --variant b:lr=0.002
    loss=$(printf %.4f "$(jq -s 'map(select(.name == "b"))[-1].loss' run/eval.jsonl)")
    for format in gguf peft sglang vllm merged; do
        lazylora export --adapter run/variants/b/adapter --format "$format" --out "$format" --dtype fp32
        grep -F "| Held-out loss | **$loss**" "$format/README.md"
        grep -F "$(jq -r '.datasets[0].fingerprint' run/run.json)" "$format/README.md"
        grep -F "$(jq -r .model.fingerprint run/run.json)" "$format/README.md"
        grep -F 'optimizer adamw, lr 0.002, 2 steps' "$format/README.md"
        grep -F "| Held-out data | \`held??<b>out.jsonl\`" "$format/README.md"
        if grep -F -e "$PWD" -e "$ROOT" "$format/README.md"; then fail "$format's card has a path"; fi
    done
    grep -F 'llama-cli --model base.gguf --lora adapter.gguf' gguf/README.md
    lazylora export --adapter peft --model "$GRANITE/model" --format gguf --out again
    grep -F '| Training | not known' again/README.md
}

test_a_merge_keeps_the_base_models_card_beside_its_own() {
    cp -r "$GRANITE/model" model
    echo licence >model/README.md
    lazylora export --adapter "$GRANITE/adapter" --model model --format merged --dtype fp32 --out out
    same "$(cat out/README.base.md)" licence
    grep -q '^# A fine-tune of' out/README.md
}

run_tests
