#!/usr/bin/env bash
# Rows in pieces, shared beginnings, rounds of experts and forwards that are redone: none may change a result.
# shellcheck disable=SC2016  # jq's variables
source "$(dirname "$0")/../harness.sh"
source "$ROOT/tests/jobs.sh"
source "$ROOT/tests/faults.sh"

EVERY_KIND=(small deep groups kimi_linear odd every_module llama granitemoe olmoe gpt_oss qwen3_5_moe deepseek_v3)

# Rows that part at several depths, one of them twice, one a beginning of others, some with labels in what they share.
use_tree() {
    use_case "$1"
    jq -nc 'def words($seed; $count): [range($count) | (. * . * 7 + . * $seed + $seed) % 47 + 3];
        def row($masked): {input_ids: ., labels: ([range($masked) | -100] + .[$masked:])};
        words(1; 70) as $root | ($root + words(2; 66)) as $branch
        | ($branch + words(3; 9) | row(138)), (words(4; 30) | row(5)), ($root + words(5; 1) | row(20)),
          ($branch + words(6; 12) | row(100) | .labels[-4:] = [-100, -100, -100, -100]),
          ($branch + words(3; 9) | row(138)), ($root[:68] | row(0)), ($root + words(7; 40) | row(105))' >tree.jsonl
    inputs[3]=tree.jsonl
}

# as_reference FLAG...: a dump with these becomes the case that others must match.
as_reference() {
    rm -rf reference && mkdir reference
    dump_case --out reference/expected.safetensors "$@"
    jq -n '{tolerances: {hidden: 0, loss: 0, token_loss: 0, routing_ids: 0, routing_weights: 0, grad: 1e-5}}' >reference/case.json
}

agrees() {
    rm -f other
    dump_case --out other "$@"
    match --case reference other
}

test_pieces_and_sharing_change_no_bit_of_the_forward_and_no_gradient() {
    use_optimised_build
    for name in "${EVERY_KIND[@]}"; do
        use_tree "$name"
        as_reference --no-sharing
        agrees
        agrees --chunk-tokens 2 --no-sharing
        agrees --chunk-tokens 23 --expert-tokens 5
    done
}

test_everything_at_once_under_the_sanitizers() {
    for name in small qwen3_5_moe gpt_oss deepseek_v3; do
        use_tree "$name"
        as_reference --no-sharing
        agrees --chunk-tokens 50 --expert-tokens 100 --kept-layers 1 --threads 3
    done
}

train_tree() { lazylora train "${inputs[@]}" --adapter "$golden/adapter" --precision fp32 --batch-tokens 1000 --steps 2 "$@"; }

test_training_and_eval_leave_out_only_what_no_label_needs() {
    use_optimised_build
    for name in small llama qwen3_5_moe granitemoe; do
        use_tree "$name"
        train_tree --run "$name.plain" --no-sharing --eval-data "$golden/data.jsonl"
        train_tree --run "$name" --eval-data "$golden/data.jsonl"
        holds "$name/metrics.jsonl" '[., $plain] | transpose | length == 2 and all(.[0].tokens == .[1].tokens
            and (.[0].loss / .[1].loss - 1 | fabs) < 1e-6 and (.[0].grad_norm / .[1].grad_norm - 1 | fabs) < 1e-5
            and .[0].scratch_bytes_written < 0.7 * .[1].scratch_bytes_written)' --slurpfile plain "$name.plain/metrics.jsonl"
        local eval=(lazylora eval "${inputs[@]}" --adapter "$golden/adapter" --json)
        same "$("${eval[@]}" | jq -c '[.base, .adapter, .difference]')" \
            "$("${eval[@]}" --no-sharing | jq -c '[.base, .adapter, .difference]')"
    done
}

test_a_trace_has_every_token_of_rows_that_share() {
    use_optimised_build
    use_tree granitemoe
    lazylora trace "${inputs[@]}" --each-row --out shared --chunk-tokens 30
    lazylora trace "${inputs[@]}" --each-row --out apart --no-sharing
    same "$(find shared -name trace.bin | wc -l)" 7
    same "$(cd shared && find . -name trace.bin | sort | xargs cksum)" "$(cd apart && find . -name trace.bin | sort | xargs cksum)"
}

test_a_trace_that_is_asked_for_later_has_every_token_and_costs_no_layer() {
    use_optimised_build
    use_tree deep
    local command=(lazylora train "${inputs[@]}" --batch-tokens 1000 --steps 2)
    "${command[@]}" --run whole --trace
    kill_after 5 timeline "${command[@]}" --run run --reader 'lazylora-mock-reader --delay 0.003'
    "${command[@]}" --run run --trace
    (($(wc -l <run/logs/timeline.jsonl) <= $(wc -l <whole/logs/timeline.jsonl) + 1))
    same "$(cd run && find traces -name trace.json -exec jq .n_tokens {} + | sort)" \
        "$(cd whole && find traces/*2 -name trace.json -exec jq .n_tokens {} + | sort)"
}

test_generation_takes_a_prompt_in_pieces() {
    use_optimised_build
    for name in small qwen3_5_moe gpt_oss deepseek_v3; do
        use_case "$name"
        local generate=(lazylora generate --model "$golden/model" --adapter "$golden/adapter" --compare --json --precision fp32
            --max-tokens 6 --ignore-eos --prompt-ids "$(seq -s, 3 40)" --prompt-ids '7,8')
        same "$("${generate[@]}" --chunk-tokens 3 | jq -c '[.base.ids, .adapter.ids]')" "$("${generate[@]}" | jq -c '[.base.ids, .adapter.ids]')"
    done
}

test_the_cache_changes_no_bit_of_rows_that_share() {
    use_optimised_build
    use_tree small
    local top=(lazylora train "${inputs[@]}" --layers 3 --steps 2 --batch-tokens 1000 --chunk-tokens 40)
    "${top[@]}" --run plain --no-cache
    "${top[@]}" --run cached
    same_adapter plain cached
    holds cached/logs/timeline.jsonl 'map(.layer) | min == 3'
}

test_a_forward_that_is_redone_changes_no_bit() {
    use_optimised_build
    use_tree deep
    for layers in 0-13 3-13; do
        local command=(lazylora train "${inputs[@]}" --layers "$layers" --no-cache --batch-tokens 500 --steps 3
            --optimizer orthogonal --chunk-tokens 64 --eval-data "$golden/data.jsonl" --eval-every 1)
        "${command[@]}" --run "all.$layers"
        for kept in 1 4 8; do
            "${command[@]}" --run "$kept.$layers" --kept-layers "$kept"
            same_adapter "all.$layers" "$kept.$layers"
        done
    done
}

test_a_kill_anywhere_changes_no_bit_and_costs_a_layer() {
    use_optimised_build
    use_tree deep
    local command=(lazylora train "${inputs[@]}" --batch-tokens 1000 --steps 2 --chunk-tokens 40 --expert-tokens 100 --kept-layers 5)
    "${command[@]}" --run whole
    local after kills=0 layers
    layers=$(wc -l <whole/logs/timeline.jsonl)
    for ((after = 3; after < layers - 16; after += 5, kills++)); do
        kill_after "$after" timeline "${command[@]}" --run run --reader 'lazylora-mock-reader --delay 0.001'
    done
    lazylora resume run
    same_adapter whole run
    (($(wc -l <run/logs/timeline.jsonl) <= layers + kills))
}

train_in_less_scratch() {
    set -e
    local plain
    plain=$(lazylora plan "$@" --json | jq .scratch_bytes)
    mount -t tmpfs -o "size=$((plain * 6 / 10))" none disk
    lazylora train "$@" --run tight --scratch disk 2>said
}

test_the_plan_trades_a_forward_for_scratch_that_really_is_too_small() {
    use_optimised_build
    mkdir disk
    unshare -rm mount -t tmpfs none disk || skip "a tmpfs cannot be mounted here"
    lazylora synth --out model --layers 40 >/dev/null
    jq -nc 'range(3) as $row | {input_ids: [range(700) | (. * . + $row) % 200]}' >rows.jsonl
    local job=(--model model --data rows.jsonl --batch-tokens 2100 --steps 1 --rank 1 --chunk-tokens 512)
    unshare -rm bash -c "$(declare -f train_in_less_scratch); train_in_less_scratch \"\$@\"" bash "${job[@]}"
    grep -E 'the forward of [0-9]+ is done again, which adds' said
    lazylora train "${job[@]}" --run roomy
    same_adapter roomy tight
}

test_the_plan_counts_what_is_computed() {
    use_optimised_build
    use_case llama
    jq -nc 'range(64) as $row | {input_ids: ([range(1500) % 97] + [range(200) | ($row + 100 + .) % 500])}' >rows.jsonl
    cp -r --no-preserve=mode "$golden/model" model
    jq '.max_position_embeddings = 4096' "$golden/model/config.json" >model/config.json
    local plan=(lazylora plan --model model --data rows.jsonl --batch-tokens 108800 --steps 1 --gflops 100 --json)
    { "${plan[@]}" && "${plan[@]}" --no-sharing; } >plans
    holds plans 'map(.computed_tokens) == [1499 + 64 * 200, 108800] and last.seconds_per_step > 4 * first.seconds_per_step'
}

test_memory_does_not_grow_with_a_row_and_scratch_fits_the_disk_at_full_size() {
    use_optimised_build
    lazylora synth --out k3 --preset k3 --hollow --experts 16 --vocab 300 >/dev/null
    local length
    for length in 32768 65536 262144; do
        jq -nc "{input_ids: [range($length) % 251]}" >row.jsonl
        lazylora plan --model k3 --data row.jsonl --max-length "$length" --steps 1 --memory 4G --gflops 300 --threads 4 \
            --free-space $((length * 60 / 32768))G --json
    done >plans
    holds plans 'length == 3 and all(.memory_bytes <= 4e9 and .redoing_seconds > 0 and .redoing_seconds < 0.35 * .seconds_per_step)
        and first.scratch_bytes < 60e9'
}

run_tests
