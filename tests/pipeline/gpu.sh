#!/usr/bin/env bash
# --device gpu, on whatever OpenCL device is here. GPU_CASES='small deep ...' tries more cases.
source "$(dirname "$0")/../harness.sh"
source "$(dirname "$0")/../checkpoints.sh"
source "$(dirname "$0")/../jobs.sh"
source "$(dirname "$0")/../faults.sh"

# A driver's compiler is not ours to sanitize.
use_device() {
    use_optimised_build
    use_case small
    lazylora plan "${inputs[@]}" --device gpu --json >plan.json 2>plan.err && return
    grep -E "needs OpenCL|finds no device|without OpenCL's" plan.err || fail "$(<plan.err)"
    skip "there is no OpenCL device"
}

# The least that the case's model asks for, in kilobytes.
least_gpu_memory() {
    refused 2 'the least that would do is --gpu-memory [0-9]+K' \
        dump_case --out none --device gpu --gpu-memory 1K
    grep -Eo -- '--gpu-memory [0-9]+' refused.err | cut -d' ' -f2
}

# Four times the least memory gives tiles of a dozen tokens, and cuts the larger weights in bands.
test_the_oracle_with_the_same_bits_in_little_memory() {
    use_device
    for name in ${GPU_CASES:-small}; do
        use_case "$name"
        least=$(least_gpu_memory)
        dump_matches "$name.roomy" --device gpu
        dump_matches "$name.tight" --device gpu --gpu-memory $((4 * least))K
        cmp "$name.roomy" "$name.tight"
        training_matches "$name-tight" --device gpu --gpu-memory $((4 * least))K
        [[ ${GPU_CASES-} ]] || continue
        training_matches "$name-roomy" --device gpu
        same_adapter "$name-roomy" "$name-tight"
    done
}

test_a_failure_in_a_run_loses_nothing() {
    use_device
    use_case odd
    train_case --run steady --device gpu --gpu-memory "$(least_gpu_memory)K"
    for launches in 150 900; do
        FAULTY_PROGRAM=lazylora-compute GOOD_LAUNCHES=$launches LD_PRELOAD=$BUILD/tools/faulty_device \
            refused 1 'failed: OpenCL error -5 .*Nothing of the unfinished' \
            train_case --run shaken --device gpu
    done
    cp -r shaken moved
    lazylora resume shaken
    same_adapter steady shaken
    lazylora resume moved --device cpu
    match --case "$golden" moved/adapter
}

test_a_supervised_run_waits_for_a_device_that_is_lost() {
    use_device
    use_case odd
    cp -r "${OCL_ICD_VENDORS:-/etc/OpenCL/vendors}" drivers
    # A driver that the environment names could not be taken away.
    IFS=: read -ra libraries <<<"${OCL_ICD_FILENAMES-}"
    for i in "${!libraries[@]}"; do echo "${libraries[i]}" >"drivers/named-$i.icd"; done
    unset OCL_ICD_FILENAMES
    OCL_ICD_VENDORS=$PWD/drivers/ launch lazylora train "${inputs[@]}" --steps 1000000 --run run \
        --device gpu --supervise
    trap 'kill -KILL -- "-$job" 2>/dev/null || true' EXIT
    await_layers 2
    mv drivers lost
    kill -KILL "$(stage_pid compute)"
    eventually grep -q 'waiting for the GPU' log
    mv lost drivers
    await_layers $(($(wc -l <run/logs/timeline.jsonl) + 2))
    kill "$job"
    await_end
    same "$ended" 143
}

test_generation_matches_the_oracle() {
    use_device
    lazylora generate --model "$golden/model" --device gpu --json --max-tokens 12 --ignore-eos \
        --prompt-ids "$(jq -r '.greedy.prompt | join(",")' "$golden/case.json")" >answer.json
    same "$(jq -c .ids answer.json)" "$(jq -c .greedy.without_adapter "$golden/case.json")"
}

test_plan_names_the_device_and_allows_for_its_driver() {
    use_device
    lazylora plan "${inputs[@]}" --json >>plan.json
    holds plan.json '.[0].precision == "fp32" and .[0].device.memory_bytes > 0
        and .[1].device == null and .[0].memory_bytes > .[1].memory_bytes + 3e8'
    name=$(jq -rs '.[0].device.name' plan.json)
    lazylora plan "${inputs[@]}" --device gpu --gpu "${name^^}" --gpu-memory 50M >plan.txt
    grep -F "$name, with up to 50" plan.txt
}

test_a_device_that_will_not_do_is_refused_before_the_run() {
    use_device
    refused 2 '^  0  ' train_case --run run --device gpu --gpu 'no such card'
    refused 2 'is more than the' train_case --run run --device gpu --gpu-memory 100T
    FAULTY_PROGRAM=lazylora-budget GOOD_LAUNCHES=2 LD_PRELOAD=$BUILD/tools/faulty_device \
        refused 2 'cannot be used: OpenCL error -5' train_case --run run --device gpu
    [[ ! -e run/run.json ]]
}

test_without_a_device() {
    use_optimised_build
    use_case small
    mkdir no-drivers
    OCL_ICD_VENDORS=$PWD/no-drivers OCL_ICD_FILENAMES='' \
        refused 2 'or use --device cpu' train_case --run run --device gpu
    refused 2 'add --device gpu' train_case --run run --gpu-memory 1G
    [[ ! -e run/run.json ]]
}

run_tests
