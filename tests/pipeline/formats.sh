#!/usr/bin/env bash
# The samples of docs/formats.md still open, and a newer version of each is refused. Those that
# need a setting of their own, such as the cache and the trunk, are opened in their own suites.
# shellcheck disable=SC2016  # jq's variables
source "$(dirname "$0")/../harness.sh"
source "$(dirname "$0")/../checkpoints.sh"
source "$(dirname "$0")/../faults.sh"
source "$(dirname "$0")/../jobs.sh"

SAMPLES=$ROOT/tests/samples
use_case odd

take() { cp -r --no-preserve=mode "$SAMPLES/$1" "$2"; }
resume() { lazylora resume run --model "$golden/model"; }
too_new() { refused 2 'has format 2, which is newer than lazylora .*; upgrade' "$@"; }

# Both sample runs are the same four steps, and their data file has since gone.
ends_as_the_whole_run() {
    holds run/metrics.jsonl 'length == 4 and ([., $whole] | transpose
        | all(.[0].tokens == .[1].tokens and (.[0].loss - .[1].loss | fabs) < 1e-4))' \
        --slurpfile whole "$SAMPLES/run-v1-losses.jsonl"
}

test_a_run_that_stopped_between_steps_goes_on() {
    take run-v1 run
    resume
    ends_as_the_whole_run
    lazylora resume run --steps 5
    holds run/metrics.jsonl 'map(.step) == [range(1; 6)]'
}

test_a_run_that_stopped_before_its_step_was_measured_goes_on() {
    take run-v1-measured run
    resume
    holds run/metrics.jsonl 'length == 3 and ([., $whole] | transpose
        | all((.[0].lr / .[1].lr - 1 | fabs) < 1e-2 and (.[0].loss - .[1].loss | fabs) < 1e-3))' \
        --slurpfile whole "$SAMPLES/run-v1-measured-losses.jsonl"
}

test_a_run_whose_file_now_reads_differently_goes_on_with_its_own_tokens() {
    local row
    for row in '{"input_ids": [4, 5, 6], "labels": [5, 6, -100]}' '{"input_ids": [4, 5, 6]}'; do
        rm -rf run && take run-v1 run
        echo "$row" >data.jsonl
        edit_json run/run.json "(.settings.data, .datasets[0].paths) = [\"$PWD/data.jsonl\"]"
        resume 2>said
        grep -q 'goes on with its own tokens' said
        ends_as_the_whole_run
    done
}

test_a_run_that_was_killed_in_a_backward_repeats_no_layer() {
    take run-v1-mid-step run
    lazylora status run --json >status.json
    holds status.json '.[0] | .state == "dead" and .steps_done == 1 and .heartbeat'
    resume
    ends_as_the_whole_run
    holds run/logs/timeline.jsonl 'map(select(.step == 2)) | length == 7'
    [[ ! -s run/logs/notices.jsonl ]] || fail "$(cat run/logs/notices.jsonl)"
    holds run/eval.jsonl 'map(.step) == [0, 4]'
    lazylora analyze run/traces/step-000002 --json >routing.json
    holds routing.json '.[0].n_tokens == $steps[1].tokens' --slurpfile steps run/metrics.jsonl
    lazylora report run
}

test_a_stored_adapter_gives_its_recorded_loss() {
    local best=best
    cp -r "$SAMPLES/run-v1-mid-step/best" .
    take run-v1-mid-step run
    lazylora eval "${inputs[@]}" --adapter "$best" --precision fp32 --run run >line.json
    holds line.json '.[0].adapter.loss - $best[0].loss | fabs < 1e-4' --slurpfile best "$best/best.json"
    holds run/evaluations/*.json '[.[0], $sample[0]] | map([keys, (.files[0] | del(.verdicts) | keys)] | add)
        | .[1] - .[0] == []' --slurpfile sample "$SAMPLES/evaluation-v1.json"
}

test_a_stored_adapter_is_held_to_its_runs_model() {
    use_optimised_build
    take run-v1-mid-step run
    cp -r --no-preserve=mode "$golden/model" other
    flip "$(shard other 2)" "$(offset_of "$(shard other 2)" o_proj)"
    local said='trained on another checkpoint' other=(--model other --data "$golden/data.jsonl")
    refused 2 "$said" lazylora eval "${other[@]}" --adapter run/best
    refused 2 "$said" lazylora generate --model other --prompt-ids 1 --adapter run/checkpoints/step-000001
    lazylora export --model "$golden/model" --adapter run/best --format peft --out exported
    refused 2 "$said" lazylora eval "${other[@]}" --adapter exported
    lazylora eval "${other[@]}" --adapter run/best --allow-other-model
    cp -r run/best run/from-elsewhere
    lazylora eval "${other[@]}" --adapter run/from-elsewhere
}

test_a_dump_agrees_with_a_new_one() {
    echo '{"input_ids": [5, 9, 2, 44]}' >row.jsonl
    lazylora dump --model "$golden/model" --data row.jsonl --precision fp32 --out new.safetensors \
        --adapter "$SAMPLES/run-v1/checkpoints/step-000002"
    lazylora compare new.safetensors "$SAMPLES/dump-v1.safetensors" --max-error 1e-5
    cmp -n $((8 + $(od -An -N8 -tu8 new.safetensors))) new.safetensors "$SAMPLES/dump-v1.safetensors"
}

test_a_trace_opens() {
    lazylora analyze "$SAMPLES/trace-v1-corpus" --part answer --table tokens --json >listed
    same "$(jq -sc 'map(select(.layer == 1 and .loss > 0)) | unique_by([.row, .position]) | map(.text) | add' listed)" '"The lamp.The tide."'
    lazylora analyze "$SAMPLES/trace-v1" --json >out.json
    same "$(jq -c '[.experts, .top_k, .n_tokens, .rows[].unique]' out.json)" '[32,4,6,16,18,15]'
}

test_a_bundle_is_that_of_the_sample() {
    lazylora evidence "$SAMPLES/run-v1-mid-step" --out bundle
    same "$(jq -Sc 'del(.version)' bundle/bundle.json)" "$(jq -Sc 'del(.version)' "$SAMPLES/bundle-v1.json")"
}

# The binary formats with a checksummed header are in tests/unit.
test_newer_versions_are_refused() {
    use_optimised_build
    local file
    for file in run.json best/best.json; do
        rm -rf run && take run-v1-mid-step run
        edit_json "run/$file" '.format = 2'
        too_new resume
    done
    edit_json run/status.json '.format = 2'
    too_new lazylora status run

    take trace-v1 trace
    edit_json trace/trace.json '.format = 2'
    too_new lazylora analyze trace
    jq '.format = 2' "$SAMPLES/protocol-v1.json" >protocol.json
    too_new lazylora plan "${inputs[@]}" --protocol protocol.json
    sed 's/"lazylora_dump":"1"/"lazylora_dump":"2"/' "$SAMPLES/dump-v1.safetensors" >dump
    too_new lazylora compare dump dump
    mkdir trunk
    sed 's/"lazylora_trunk":"1"/"lazylora_trunk":"2"/' "$SAMPLES/trunk-v1.safetensors" >trunk/trunk.safetensors
    use_case kimi_linear
    too_new lazylora plan "${inputs[@]}" --trunk trunk
}

test_the_manual_names_every_sample() {
    local sample
    for sample in "$SAMPLES"/*; do
        [[ $sample == *-losses.jsonl ]] || grep -qE "\`${sample##*/}/?\`" "$ROOT/docs/formats.md" ||
            fail "${sample##*/} is not in docs/formats.md"
    done
}

run_tests
