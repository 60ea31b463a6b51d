#!/usr/bin/env bash
# What a fault may cost a run: a layer's work, and never a bit of its result.
source "$(dirname "$0")/../harness.sh"
source "$ROOT/tests/checkpoints.sh"
source "$ROOT/tests/faults.sh"

TRAIN=(lazylora train --model model --data "$CASES/small/data.jsonl" --run run --rank 2 --threads 1)

test_memory_descriptors_and_disk_use_stay_flat() { "$ROOT/tests/soak.sh" 150; }

# bytes_from LINE: what the timeline's layers have read, from that line on.
bytes_from() { jq -s ".[$1:] | map(.bytes_read) | add" run/logs/timeline.jsonl; }

# The worst moment for a kill: a layer is done, and its mark is half written.
test_a_kill_costs_one_layer_of_reading() {
    use_optimised_build
    lazylora synth --out model --layers 5 --experts 128 --vocab 256
    local train=("${TRAIN[@]}" --steps 1 --no-shuffle --batch-tokens 64 --max-length 64) position lines read_ahead
    local -A with_it without_it
    refused 2 'would do is --memory' "${train[@]}" --memory 1M
    train+=(--memory "$(grep -Eo -- '--memory [0-9]+M' refused.err | cut -d' ' -f2)")
    "${train[@]}"
    read_ahead=$(jq .layout.pool_bytes run/run.json)
    for position in 3 8; do # forward layer 3, backward layer 2
        with_it[$position]=$(bytes_from "$position") without_it[$position]=$(bytes_from $((position + 1)))
        # Otherwise, redoing the layer before it too would pass.
        (($(bytes_from $((position - 1))) > with_it[$position] + read_ahead))
    done
    mv run undisturbed

    for position in 3 8; do
        refused 1 'compute stage was killed' env LD_PRELOAD="$BUILD/tools/faulty_writes" \
            FAULT_KIND=kill FAULT_FILES='*/mark.0' FAULT_AFTER="$position" "${train[@]}"
        lines=$(wc -l <run/logs/timeline.jsonl)
        "${train[@]}"
        echo "position $position: read $(bytes_from "$lines") after the kill; undisturbed," \
            "${with_it[$position]} with that layer, ${without_it[$position]} without; pool $read_ahead"
        (($(bytes_from "$lines") > without_it[$position]))
        (($(bytes_from "$lines") <= with_it[$position] + read_ahead))
        cmp {run,undisturbed}/adapter/adapter_model.safetensors
        rm -r run
    done
}

test_a_weight_that_is_not_a_number_is_named_before_any_update() {
    local tensor
    for tensor in self_attn.o_proj.weight self_attn.q_conv1d.weight input_layernorm.weight \
        block_sparse_moe.gate.weight block_sparse_moe.shared_experts.up_proj.weight; do
        rm -rf model run
        lazylora synth --out model --layers 3 --experts 4 --vocab 256
        printf '\377\377\377\377' | dd of="$(shard model 2)" bs=1 conv=notrunc status=none \
            seek="$(offset_of "$(shard model 2)" "layers.1.$tensor")"
        refused 1 "layer 1.*layers.1.$tensor" "${TRAIN[@]}" --steps 2 --max-length 8
        [[ ! -s run/metrics.jsonl && ! -e run/adapter ]]
        same "$(ls run/checkpoints)" step-000000
        lazylora status run | grep "$tensor"
    done
}

# Runs as root of its own name spaces, where it may mount.
fill_a_real_disk() {
    set -e
    mount -t tmpfs -o size=8M none disk
    cd disk
    ln -s ../model .
    "$@" --reader 'lazylora-mock-reader --delay 0.01' 2>../log &
    until [[ -s run/metrics.jsonl ]]; do kill -0 "$!" && sleep 0.02 || exit; done
    while kill -0 "$!"; do cat /dev/zero >>filler || sleep 0.01; done 2>/dev/null
    wait "$!" || echo "$?" >../ended
    lazylora status run >../status
    rm filler
    "$@"
    cp -r run ..
}

# Leaves the run 100 kB more than its plan asks for, and has it go on after its last step.
resume_on_a_tight_disk() {
    set -e
    local needed
    needed=$(lazylora plan "$@" --json | jq '.scratch_bytes + .checkpoint_bytes + 1e5 | ceil')
    mount -t tmpfs -o "size=$needed" none disk
    lazylora train "$@" --run disk/run
    rm disk/run/finished
    lazylora resume disk/run
}

test_a_run_that_fitted_its_disk_still_fits_when_it_resumes() {
    use_optimised_build
    mkdir disk
    unshare -rm mount -t tmpfs none disk || skip "a tmpfs cannot be mounted here"
    unshare -rm bash -c "$(declare -f resume_on_a_tight_disk); resume_on_a_tight_disk \"\$@\"" bash \
        --model "$CASES/small/model" --data "$CASES/small/data.jsonl" --steps 4 --batch-tokens 64 --max-length 64
}

test_a_disk_that_really_fills_stops_the_run_and_it_resumes() {
    use_optimised_build
    mkdir disk
    unshare -rm mount -t tmpfs none disk || skip "a tmpfs cannot be mounted here"
    copy_model model small
    local train=("${TRAIN[@]}" --steps 20 --max-length 16 --batch-tokens 16)
    "${train[@]}"
    mv run undisturbed
    unshare -rm bash -c "$(declare -f fill_a_real_disk); fill_a_real_disk \"\$@\"" bash "${train[@]}"
    same "$(cat ended)" 1
    grep 'No space left on device' log
    grep 'No space left on device' status
    cmp {run,undisturbed}/adapter/adapter_model.safetensors
    same "$(jq .step run/metrics.jsonl)" "$(seq 20)"
}

run_tests
