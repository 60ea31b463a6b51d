#!/usr/bin/env bash
# Bad input is refused before any work, and a job that dies leaves nothing behind.
source "$(dirname "$0")/../harness.sh"
source "$(dirname "$0")/../checkpoints.sh"
source "$(dirname "$0")/../faults.sh"
source "$(dirname "$0")/../jobs.sh"

use_case small

# Puts a job's temporary folder too where nothing_is_left looks.
confine() {
    private_sockets
    export TMPDIR=$XDG_RUNTIME_DIR
}

# train_refuses PATTERN FLAG...
train_refuses() {
    confine
    refused 2 "$1" timeout 20 lazylora train --run run "${@:2}"
    [[ ! -e run ]] || fail "a refused run left its folder"
    nothing_is_left
}

model_is_refused() { train_refuses "$1" --model model --data "$golden/data.jsonl"; }

test_a_missing_shard() {
    copy_model model small
    rm "$(shard model 3)"
    model_is_refused 'model-00003-of-000008.safetensors'
    grep -Eqi 'download' refused.err
}

test_a_missing_tensor() {
    copy_model model small
    LC_ALL=C sed -i 's/layers\.1\.self_attn\.k_proj/layers.1.self_attn.x_proj/' "$(shard model 2)"
    model_is_refused 'layers.1.self_attn.k_proj.weight'
    grep -q model-00002 refused.err
    grep -qi download refused.err
}

test_a_cut_shard() {
    copy_model model small
    truncate -s -100 "$(shard model 4)"
    model_is_refused 'model-00004.* ends at byte [0-9]+, but tensor'
    grep -qi download refused.err
}

test_a_wrong_shape() {
    copy_model model small
    edit_json model/config.json '.text_config.intermediate_size = 128'
    model_is_refused 'model-00001.*mlp.*\[160, 64\].*\[128, 64\]'
    grep -q config.json refused.err
}

test_an_unsupported_config() {
    copy_model model small
    edit_json model/config.json '.text_config.moe_router_activation_func = "softmax"'
    model_is_refused 'config.json.*moe_router_activation_func.*sigmoid'
}

test_a_bad_data_row() {
    { head -n 2 "$golden/data.jsonl" && echo '{"input_ids": [1, 256]}'; } >rows.jsonl
    train_refuses 'rows.jsonl.*3.*256.*;' --model "$golden/model" --data rows.jsonl
    { head -n 1 "$golden/data.jsonl" && echo '{"input_ids": [1, '; } >rows.jsonl
    train_refuses 'rows.jsonl.*2.*;' --model "$golden/model" --data rows.jsonl
    echo '{"input_ids": [1, 2], "labels": [-100, -100]}' >rows.jsonl
    train_refuses 'rows.jsonl.*;' --model "$golden/model" --data rows.jsonl
    train_refuses 'absent.jsonl' "${inputs[@]}" --eval-data absent.jsonl
}

test_bad_flags() {
    use_optimised_build
    train_refuses 'unknown flag --step; did you mean --steps' "${inputs[@]}" --step 3
    train_refuses '--steps and --epochs' "${inputs[@]}" --steps 3 --epochs 2
    train_refuses '--max-length 99 does not fit' "${inputs[@]}" --max-length 99 --batch-tokens 50
    train_refuses 'add --eval-data' "${inputs[@]}" --eval-every 2
    train_refuses '--model DIR is required' --data "$golden/data.jsonl"
    refused 2 '--run DIR is required' lazylora train "${inputs[@]}"
    refused 2 "no command 'trian'" lazylora trian
}

test_numbers_that_could_only_fail_later() {
    use_optimised_build
    train_refuses '--alpha must be at most' "${inputs[@]}" --alpha 1e39
    train_refuses '--weight-decay must be at most' "${inputs[@]}" --weight-decay 1e39 --lr 0
    train_refuses 'keep their product below 1' "${inputs[@]}" --weight-decay 5000
    train_refuses 'keep their product below 1' "${inputs[@]}" --variant a:lr=0.1,weight-decay=30
    train_refuses '--max-read-rate 115 has no unit; write 115M' "${inputs[@]}" --max-read-rate 115
    train_refuses '--memory 6 has no unit' "${inputs[@]}" --memory 6
    refused 2 '--tolerance must be at least' lazylora gradcheck "${inputs[@]}" --tolerance 0
    lazylora plan "${inputs[@]}" --max-read-rate 115B --memory 500000000
}

test_a_flag_with_one_value_cannot_be_repeated() {
    use_optimised_build
    refused 2 '--adapter is given twice' lazylora trace "${inputs[@]}" --out traces --adapter "$golden/adapter" \
        --adapter "$golden/trained"
    refused 2 '--out is given twice' lazylora synth --out a --out=b
    train_refuses '--lr is given twice' "${inputs[@]}" --variant a:lr=0.1,lr=0.2
}

test_outputs_that_would_harm_or_fail_late() {
    use_optimised_build
    copy_model model small
    cp "$golden/data.jsonl" rows.jsonl
    cp -r --no-preserve=mode "$golden/adapter" start
    local own=(--model model --data rows.jsonl)
    refused 2 "inside the model's folder" lazylora train "${own[@]}" --run model/run
    refused 2 "inside the model's folder" lazylora dump "${own[@]}" --out model/config.json
    refused 2 'is one of the inputs' lazylora dump "${own[@]}" --out ./rows.jsonl
    refused 2 'is one of the inputs' lazylora dump "${own[@]}" --adapter start \
        --out start/adapter_model.safetensors
    cmp rows.jsonl "$golden/data.jsonl"
    refused 2 'is a folder' lazylora dump "${own[@]}" --out start
    refused 2 'rows.jsonl' lazylora train "${own[@]}" --run rows.jsonl
    refused 2 'rows.jsonl' lazylora train "${own[@]}" --run run --scratch rows.jsonl/under
    mkdir -p mine/data
    refused 2 "holds 'data'" lazylora train "${own[@]}" --run mine
    same "$(ls mine)" data
}

start_endless_run() {
    confine
    rm -rf run
    launch lazylora train "${inputs[@]}" --run run --steps 1000000 --max-length 8 --threads 1
    trap 'kill "$job" 2>/dev/null || true' EXIT
    eventually test -s run/metrics.jsonl
}

job_ends_with() {
    await_end
    same "$ended" "$1"
}

test_a_killed_stage_is_named_and_nothing_is_left() {
    use_optimised_build
    for name in reader prefetch compute optim tracer; do
        start_endless_run
        victim=$(stage_pid "$name")
        # The arena is a memfd, so it goes with the last process that holds it.
        [[ $(find "/proc/$victim/fd" -lname '/memfd:*' 2>/dev/null) ]]
        if grep -qE '/dev/shm|SYSV' "/proc/$victim/maps"; then fail "$name has lasting memory"; fi
        kill -KILL "$victim"
        job_ends_with 1
        grep -q "the $name stage was killed by SIGKILL" log || fail "$name: $(cat log)"
        no_process_is_left
        nothing_is_left
    done
}

test_a_stopped_or_killed_script_takes_its_stages_along() {
    use_optimised_build
    start_endless_run
    refused 2 'in use by another lazylora' lazylora resume run
    kill -TERM "$job"
    job_ends_with 143
    nothing_is_left

    start_endless_run
    kill -KILL "$job"
    job_ends_with 137
    eventually no_process_is_left
    lazylora plan "${inputs[@]}"
    same "$(ls -A sockets)" ''
}

test_a_reader_that_does_not_serve() {
    use_optimised_build
    confine
    local dump=(timeout 20 lazylora dump "${inputs[@]}" --out dump)
    refused 2 'the reader stage failed' "${dump[@]}" --reader no-such-reader
    refused 2 'unknown flag --late' "${dump[@]}" --reader 'lazylora-mock-reader --late'
    refused 1 'the reader stage' "${dump[@]}" --reader true
    nothing_is_left
    [[ ! -e dump && ! -e dump.partial ]]
}

run_tests
