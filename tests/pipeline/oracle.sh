#!/usr/bin/env bash
# The whole pipeline against the float64 results of tests/oracle/cases.
source "$(dirname "$0")/../harness.sh"
source "$(dirname "$0")/../checkpoints.sh"
source "$(dirname "$0")/../jobs.sh"

# odd and every_module adapt every linear module of models whose sizes are all odd. odd has no shared
# experts, one pick a token and a push at every layer; every_module has no dense layer.
ALL_CASES=(small deep groups kimi_linear odd every_module)
SMALL_CHUNKS=(--chunk-tokens 7 --head-rows 37)

# every_case_matches ISA CPU_FLAG
every_case_matches() {
    [[ -z ${2-} ]] || grep -qw "$2" /proc/cpuinfo || skip "this processor has no $2"
    use_optimised_build
    for name in "${ALL_CASES[@]}"; do
        use_case "$name"
        dump_matches "$name.1" --isa "$1" --threads 1
        dump_case --out "$name.2" --isa "$1" --threads 2
        cmp "$name.1" "$name.2"
        training_matches "$name-1" --isa "$1" --threads 1
        train_case --run "$name-2" --isa "$1" --threads 2
        same_adapter "$name-1" "$name-2"
        dump_case --out "$name.bf16" --isa "$1" --precision bf16
        match --case "$golden" --bf16 "$name.bf16"
        refused 1 'is off by' match --case "$golden" "$name.bf16"
    done
}

test_portable_kernels() { every_case_matches portable; }
test_avx2_kernels() { every_case_matches avx2 avx2; }
test_avx512_kernels() { every_case_matches avx512 avx512bw; }

test_small_chunks_in_the_least_memory() {
    use_optimised_build
    for name in "${ALL_CASES[@]}"; do
        use_case "$name"
        memory=$(least_memory dump_case --out "$name.dump" "${SMALL_CHUNKS[@]}")
        dump_matches "$name.dump" "${SMALL_CHUNKS[@]}" --memory "$memory"
        memory=$(least_memory train_case --run "$name" "${SMALL_CHUNKS[@]}")
        training_matches "$name" "${SMALL_CHUNKS[@]}" --memory "$memory"
    done
}

# The offer is rounded up to a megabyte, which holds much of so small a model. This finds the byte.
test_the_smallest_pool_with_late_and_reordered_reads() {
    use_optimised_build
    use_case deep
    train_case --run roomy "${SMALL_CHUNKS[@]}"
    # shellcheck disable=SC2016  # jq's variables
    memory=$(jq '.model.unit_bytes as $unit | .layout | .memory_bytes - .pool_bytes
        + ([$unit.attention[], ($unit.feed[1:][] + 2 * $unit.expert), $unit.feed[0]] | max)' \
        roomy/run.json)
    refused 2 'too little' train_case --run tight "${SMALL_CHUNKS[@]}" --memory $((memory - 1))
    train_case --run tight "${SMALL_CHUNKS[@]}" --memory "$memory" \
        --reader 'lazylora-mock-reader --delay 0.0001 --reorder'
    same_adapter roomy tight
    holds tight/metrics.jsonl 'all(.bytes_read > 1e6)'
}

test_the_mock_reader_gives_the_same_adapter() {
    use_case small
    training_matches real
    train_case --run mock --reader 'lazylora-mock-reader --delay 0.001 --reorder'
    same_adapter real mock
}

test_odd_sizes_and_groups_under_the_sanitizers() {
    for name in odd every_module groups; do
        use_case "$name"
        dump_matches "$name.dump" "${SMALL_CHUNKS[@]}"
    done
    use_case odd
    training_matches run --chunk-tokens 1 --head-rows 1
}

# overwrite FILE PATTERN BYTES: the start of the first tensor whose name matches.
overwrite() {
    printf '%b' "$3" | dd of="$1" bs=1 seek="$(offset_of "$1" "$2")" conv=notrunc status=none
}

test_match_fails_on_wrong_results() {
    use_optimised_build
    use_case small
    dump_matches right
    for tensor in '^loss' token_loss hidden.3 routing.2.ids routing.5.weights 'grad.*w2.lora_B'; do
        cp right wrong
        overwrite wrong "$tensor" '\0\0\200\077'
        refused 1 "$tensor.* is off by" match --case "$golden" wrong
        grep -q ' 1 of ' refused.err
    done
    overwrite wrong 'grad.*q_proj' '\0\0\0\102'
    refused 1 "direction is off" match --case "$golden" --bf16 wrong
    grep -q "norm is off" refused.err
    overwrite wrong '^loss' '\377\377\377\377'
    refused 1 '^loss .*not finite' match --case "$golden" --bf16 wrong

    lazylora dump "${inputs[@]}" --precision fp32 --out base
    refused 1 '^grad.*missing' match --case "$golden" base
    match --case "$golden" "$golden/trained"
    refused 1 'off by 1.00e\+00' match --case "$golden" "$golden/adapter"
    refused 1 'unexpected' match --case "$golden" "$CASES/deep/trained"
    refused 2 'cannot open' match --case "$golden" absent
}

run_tests
