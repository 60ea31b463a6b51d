#!/usr/bin/env bash
# The cache of the frozen layers' output. The case `groups` adapts layers 4 to 6.
# shellcheck disable=SC2016  # jq's variables
source "$(dirname "$0")/../harness.sh"
source "$(dirname "$0")/../checkpoints.sh"
source "$(dirname "$0")/../faults.sh"
source "$(dirname "$0")/../jobs.sh"

use_case groups

train_top() { overriding lazylora train "${inputs[@]}" --layers 4-6 --steps 2 --batch-tokens 70 --max-length 70 "$@"; }
plan_top() { overriding lazylora plan "${inputs[@]}" --layers 4-6 --steps 2 --batch-tokens 70 --max-length 70 "$@"; }
bytes_in() { jq -s 'map(.bytes_read) | add' "$1"; }
skips_frozen_layers() { holds "$1/logs/timeline.jsonl" 'map(.layer) | min == 4'; }

test_a_run_from_the_cache_matches_and_reads_nothing_below() {
    use_optimised_build
    training_matches first --cache kept
    training_matches second --cache kept --threads 1
    train_case --run without --no-cache
    same_adapter first without
    same_adapter second without
    skips_frozen_layers first
    holds first/logs/fill.jsonl 'map(.layer) == [0, 1, 2, 3]'
    [[ ! -e second/logs/fill.jsonl && ! -e without/cache && ! -e first/cache ]]
    # The model fits the memory, so each unit that is wanted is read exactly once.
    same "$(bytes_in second/metrics.jsonl)" \
        $(($(bytes_in without/metrics.jsonl) - $(bytes_in first/logs/fill.jsonl)))
}

# Layer 1 is inside the first block, and layer 3 pushes on the bank.
test_the_bits_do_not_depend_on_who_filled_it() {
    use_optimised_build
    for choice in groups:1-2 groups:3-6 kimi_linear:2-4; do
        use_case "${choice%:*}"
        local flags=(--layers "${choice#*:}" --precision bf16 --cache kept)
        train_top "${flags[@]}" --run "filler-$choice" --steps 1 --batch-tokens 4096 \
            --max-length 70 --expert-groups 2 --chunk-tokens 7 --threads 1
        train_top "${flags[@]}" --run "with-$choice"
        [[ ! -e with-$choice/logs/fill.jsonl ]] || fail "$choice filled the cache again"
        train_top "${flags[@]}" --run "without-$choice" --no-cache
        same_adapter "with-$choice" "without-$choice"
    done
}

test_only_the_rows_that_the_run_takes_are_filled() {
    use_optimised_build
    train_top --run run --steps 1 --no-shuffle --scratch fast
    same "$(find fast -type f | wc -l)" 2
    [[ -d fast/lazylora-cache ]]
    skips_frozen_layers run
}

test_a_damaged_cache_is_noticed_and_healed() {
    train_top --run sound --cache kept
    cp -r kept original
    for file in kept/*/*; do flip "$file" 900; done
    train_top --run healed --cache kept 2>log
    grep -q 'damaged in the cache .*running the layers below 4 again' log
    same_adapter sound healed
    diff -r kept original
}

test_short_files_are_filled_again() {
    use_optimised_build
    train_top --run sound --cache kept
    cp -r kept original
    truncate -s -1 kept/*/*
    train_top --run again --cache kept
    skips_frozen_layers again
    diff -r kept original
}

test_another_models_rows_are_never_used() {
    use_optimised_build
    train_top --run old --cache stale
    copy_model changed groups
    local file tensor='layers\.1\.self_attn\.q_proj'
    file=$(grep -l "$tensor" changed/*.safetensors)
    flip "$file" "$(offset_of "$file" "$tensor")"
    inputs=(--model changed --data "$golden/data.jsonl")
    train_top --run without --no-cache
    train_top --run new --cache stale
    same_adapter new without
    same "$(find stale -mindepth 1 -type d | wc -l)" 2

    # Not even under the new model's own names.
    local old
    old=$(jq -r .layout.cache.folder old/run.json)
    for file in "$(jq -r .layout.cache.folder new/run.json)"/*; do
        cp "$(find "$old" -size "$(stat -c %s "$file")c" -print -quit)" "$file"
    done
    train_top --run deceived --cache stale 2>log
    grep -q 'damaged in the cache' log
    same_adapter deceived without
}

test_it_serves_held_out_loss_and_eval() {
    use_optimised_build
    train_top --run run --eval-data "$golden/data.jsonl" --allow-overlap --batch-tokens 256 --max-length 256
    train_top --run without --eval-data "$golden/data.jsonl" --allow-overlap --batch-tokens 256 --max-length 256 --no-cache
    same "$(outcome run)" "$(outcome without)"
    skips_frozen_layers run
    lazylora eval "${inputs[@]}" --run run --json >cached
    lazylora eval "${inputs[@]}" --run run --json --no-cache >whole
    same "$(jq -c '[.base, .adapter]' cached)" "$(jq -c '[.base, .adapter]' whole)"
    holds cached '.[0].bytes_read < 0.6 * $whole[0].bytes_read' --slurpfile whole whole
}

test_two_runs_share_it_at_once() {
    use_optimised_build
    train_top --run without --no-cache
    train_top --run one --cache kept 2>log &
    train_top --run two --cache kept 2>>log
    wait $!
    same_adapter one without
    same_adapter two without
    ! grep -E 'damaged in|missing from' log || fail "one run disturbed the other"
}

test_a_kill_while_filling_or_training_changes_nothing() {
    use_optimised_build
    private_sockets
    local flags=(--layers 4-6 --steps 3 --batch-tokens 256 --max-length 256 --expert-groups 10
        --eval-data "$golden/data.jsonl" --allow-overlap)
    train_top "${flags[@]}" --run calm --no-cache
    kill_after 2 fill lazylora train "${inputs[@]}" "${flags[@]}" --run run --max-read-rate 1M
    lazylora status run | grep -q 'filling, sweep [01] of 1' # the file lags by half a second
    kill_after 5 timeline lazylora resume run
    holds run/logs/fill.jsonl 'map(select(.layer == 0)) | length == 1'
    rm -r run/cache
    lazylora resume run --max-read-rate 1G
    same "$(outcome run)" "$(outcome calm)"
    skips_frozen_layers run
}

test_a_fill_goes_on_with_a_little_less_memory_and_outlives_a_logout() {
    use_optimised_build
    private_sockets
    local train=(lazylora train --model "$DEMO/model" --data "$DEMO/train.jsonl" --layers 3-3 --steps 80
        --batch-tokens 256 --threads 1 --run run)
    kill_after 2 fill "${train[@]}" --memory 60M --max-read-rate 2M
    launch "${train[@]}" --memory 59.8M
    await_layers 4 fill
    rm -r sockets/*
    await_end
    same "$ended" 0
    holds run/logs/fill.jsonl 'any(.step == 2) and (map(select(.step == 1 and .layer == 0)) | length == 1)'
}

test_a_kill_while_a_sequence_is_written_changes_nothing() {
    use_optimised_build
    train_top --run calm --no-cache
    LD_PRELOAD=$BUILD/tools/faulty_writes FAULT_FILES='*/sequence.*' FAULT_AFTER=8 FAULT_KIND=kill \
        FAULT_WITNESS=$PWD/struck refused 1 SIGKILL train_top --run run
    (($(find run/cache -type f | wc -l) > 1))
    lazylora resume run
    same_adapter run calm
    # None is done twice. The kill may end the tracer before it has logged a layer.
    holds run/logs/fill.jsonl 'map(.layer) | . == unique and last == 3'
    skips_frozen_layers run
}

test_a_run_goes_on_when_the_cache_cannot_be_written() {
    use_optimised_build
    train_top --run calm --cache kept
    for file in kept/*/*; do ln -sf /dev/full "$file"; done
    train_top --run run --cache kept 2>log
    grep -q 'cannot write to the cache .*No space left' log
    grep -q 'missing from the cache' log
    same_adapter run calm
}

test_a_cache_that_would_not_fit_is_left_out() {
    on_small_disk 4096 true 2>/dev/null || skip "a small file system cannot be mounted here"
    use_optimised_build
    on_small_disk 8192 lazylora train "${inputs[@]}" --layers 4-6 --steps 1 --run run --cache disk 2>log
    grep -Eq 'cache +none: it would take .* more' log
    holds run/logs/timeline.jsonl '.[0].layer == 0'
}

test_plan_shows_the_size_and_the_saving() {
    use_optimised_build
    local memory
    memory=$(least_memory plan_top)
    plan_top --cache kept --memory "$memory" --json >plan
    [[ ! -e kept ]] || fail "plan made the cache"
    train_top --cache kept --memory "$memory" --run run
    holds plan '.[0] | .bytes_read_per_step < .bytes_read_without_cache and .fill_seconds > 0
        and .fill.memory_bytes <= $memory and .cache_bytes == $size' \
        --argjson memory "$(numfmt --from=si "$memory")" \
        --argjson size "$(stat -c %s kept/*/* | jq -s 'map((. / 4096 | ceil) * 4096) | add')"
    plan_top --cache kept >text
    grep -q 'a step reads .* in place of' text
    ! grep 'to fill first' text || fail "the cache is full already"
    plan_top --trace | grep -q 'none, because --trace'
    refused 2 "inside the model's folder" plan_top --cache "$golden/model/cache"
}

test_the_sample_of_version_1_is_read() {
    use_optimised_build
    cp -r --no-preserve=mode "$ROOT/tests/samples/cache" kept
    echo '{"input_ids": [30, 116, 134]}' >row.jsonl
    inputs=(--model "$golden/model" --data row.jsonl --precision fp32 --isa portable)
    train_top --run run --cache kept
    [[ ! -e run/logs/fill.jsonl ]] || fail "the sample was not found"
    skips_frozen_layers run
    train_top --run without --no-cache
    holds run/metrics.jsonl '.[0].loss - $without[0].loss | fabs < 1e-4' \
        --slurpfile without without/metrics.jsonl
}

run_tests
