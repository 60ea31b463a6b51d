#!/usr/bin/env bash
# `plan` before the download: its figures, the speeds that it goes by, and the remedies that it prices.
source "$(dirname "$0")/../harness.sh"

ELSEWHERE=(--gflops 100 --disk-rate 1M --threads 1)

# small_files MODEL: into small/.
small_files() {
    rm -rf small && mkdir small
    find "$1" -type f ! -name '*.safetensors*' -exec cp -t small {} +
}

# close SHARE FILE FILE KEY...: each figure of the first is within that share of the second's.
close() {
    local key
    for key in "${@:4}"; do
        jq -es --arg key "$key" "map(.[\$key]) | (.[0] / .[1] - 1 | fabs) <= $1" "$2" "$3" >/dev/null ||
            fail "$key: $(jq ".$key" "$2" "$3" | xargs)"
    done
}

test_a_config_alone_gives_the_plan_of_the_whole_model() {
    local case shard stored
    for case in "$CASES"/{small,kimi_linear} "$ROOT"/tests/families/{granitemoe,gpt_oss,deepseek_v3}; do
        small_files "$case/model"
        lazylora plan --model small --data "$case/data.jsonl" "${ELSEWHERE[@]}" --steps 4 --json >before
        lazylora plan --model "$case/model" --data "$case/data.jsonl" "${ELSEWHERE[@]}" --steps 4 --json >after
        close 0.1 before after batch_tokens memory_bytes scratch_bytes arithmetic_seconds
        jq -e 'has("download_bytes") | not' after
        stored=0
        for shard in "$case"/model/*.safetensors; do
            stored=$((stored + $(stat -c %s "$shard") - 8 - $(od -An -tu8 -N8 "$shard")))
        done
        echo "{\"download_bytes\": $stored}" >stored
        close 0.02 before stored download_bytes
    done
}

test_the_real_config_and_tokenizer_of_kimi_k3_are_enough() {
    need_shared_data
    use_optimised_build
    lazylora plan --model "$SHARED_DATA/kimi-k3" --data "$DEMO/train.jsonl" --gflops 300 --disk-rate 115M \
        --memory 6G --free-space 200G >said
    grep -E '^  download +about 1.56 TB' said
    grep -E 'peft +yes: .* 654 MB' said
}

test_a_fast_processors_speed_is_written_in_digits() {
    lazylora plan --model "$DEMO/model" --data "$DEMO/heldout.jsonl" --precision fp32 --gflops 2500 >said
    grep -F 'products at 2500 GFLOP/s, as described' said
}

test_without_weights_the_disk_is_timed_and_nothing_is_left_or_trained() {
    small_files "$DEMO/model"
    echo '{"metadata": {"total_size": 900000000000000}, "weight_map": {}}' >small/model.safetensors.index.json
    cp -r small copy
    local flags=(--model small --data "$DEMO/train.jsonl")
    lazylora plan "${flags[@]}" --trunk not/yet >said
    grep -E 'download +about 900 TB' said
    grep -F 'which is too little' said
    grep -E 'products at [0-9.]+ GFLOP/s, measured with' said
    grep -E 'the disk at [0-9.]+ .B/s and the trunk at [0-9.]+ .B/s, measured' said
    lazylora tokenize "${flags[@]}" | cmp - <(lazylora tokenize --model "$DEMO/model" --data "$DEMO/train.jsonl")
    (ulimit -f 512 && refused 2 'takes no trial file.*--disk-rate' lazylora plan "${flags[@]}")
    diff -r small copy
    refused 2 'has no model\*.safetensors; download them' lazylora train "${flags[@]}" --run run
    cp "$DEMO"/model/model-00001* small
    refused 2 'model-00002.* is missing' lazylora plan "${flags[@]}"
}

test_each_remedy_costs_what_a_plan_with_it_says() {
    use_optimised_build
    lazylora synth --out model --layers 8 --experts 256 --hollow >/dev/null
    local flags=(--model model --data "$DEMO/train.jsonl" --gflops 100 --threads 1 --optimizer adamw)
    lazylora plan "${flags[@]}" --disk-rate 1M --batch-tokens 1000 --memory 70M --json >first
    same "$(jq -r '[.remedies[].name] | join(" ")' first)" 'batch layers trunk disk memory'
    jq -e '.total_seconds as $now | all(.remedies[]; .total_seconds < $now)' first

    # costs NAME WORDS FLAG...
    costs() {
        jq --arg name "$1" '.remedies[] | select(.name == $name)' first >priced
        grep -qF -- "$2" priced
        lazylora plan "${flags[@]}" "${@:3}" --json >planned
        close 1e-6 priced planned total_seconds
    }
    costs batch '--batch-tokens 2000' --disk-rate 1M --batch-tokens 2000 --memory 70M
    costs layers '--layers 6-7' --disk-rate 1M --batch-tokens 1000 --memory 70M --layers 6-7
    costs disk '1 GB/s' --disk-rate 1G --batch-tokens 1000 --memory 70M
    costs memory '--memory 140M' --disk-rate 1M --batch-tokens 1000 --memory 140M
}

test_a_busy_machine_is_noticed() {
    local core hogs=()
    core=$(awk '/^Cpus_allowed_list/ {print $2 + 0}' /proc/self/status)
    [[ -e /proc/self/schedstat ]] || skip "the kernel does not count waiting"
    for _ in 1 2; do
        taskset -c "$core" timeout 60 sh -c 'while :; do :; done' &
        hogs+=($!)
    done
    taskset -c "$core" lazylora plan --model "$DEMO/model" --data "$DEMO/heldout.jsonl" >said || true
    kill "${hogs[@]}"
    grep -E '^  busy +the measurement waited' said
    lazylora plan --model "$DEMO/model" --data "$DEMO/heldout.jsonl" --gflops 100 --json | jq -e '.speeds.busy == false'
}

run_tests
