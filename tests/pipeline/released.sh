#!/usr/bin/env bash
# What the manual of the last release shows keeps working. Its commands for a GPU, several machines,
# a tap and the benchmark are in those suites, and the runs that it stopped in formats.sh.
source "$(dirname "$0")/../harness.sh"
source "$ROOT/tests/jobs.sh"
source "$ROOT/tests/faults.sh"
use_optimised_build

provide_the_manuals_files() {
    mkdir -p mnt/usb nvme docs pipelines bin
    ln -s "$DEMO" pipelines/demo
    install "$ROOT/tests/released/pipeline.sh" docs
    # Kimi K3's 93 layers, narrow.
    lazylora synth --out mnt/usb/Kimi-K3 --layers 93 --experts 4
    head -n 1 "$DEMO/train.jsonl" >chats.jsonl
    head -n 2 "$DEMO/heldout.jsonl" | tee held-out.jsonl >heldout.jsonl
    jq -nc 'range(500) | {instruction: "Count \(.).", context: "", response: "\(. + 1)"}' >dolly.jsonl
    printf '%s\n' 'ID,section_text,dialogue' '1,A cough.,"What is it, then?"' >visits.csv
    echo 'The lamp was lit at dusk.' >en.txt
    echo 'Fener akşam yakıldı.' >tr.txt
    echo '灯塔在黄昏点亮。' >zh.txt
    echo 'Where is the boat?' >questions.txt
    echo '{"input_ids": [191, 11, 1917]}' >ids.jsonl
    jq '.criteria = [.criteria[0] | del(.falls_by) | .rises_at_most = 100]' "$DEMO/protocol.json" >protocol.json
    lazylora check --model mnt/usb/Kimi-K3 | tee check.txt >gradcheck.txt
    lazylora dump --model mnt/usb/Kimi-K3 --data ids.jsonl --precision fp32 --out THEIRS
    printf '%s\n' '#!/bin/sh' "echo \"\$1\" >>'$PWD/notified'" >bin/notify-send
    chmod +x bin/notify-send
}

test_the_manuals_commands_run() {
    provide_the_manuals_files
    sed -E 's, /(mnt|nvme)/, \1/,g' "$ROOT/tests/released/commands.sh" >commands.sh
    PATH=$PWD/bin:$PATH bash commands.sh
    ls {my-run,search/variants/{slow,fast},top,watched,judged,demo-run,by-hand}/adapter/*.safetensors \
        for-peft/adapter_model.safetensors sets/heldout.jsonl nvme/cache/v1.* bundle/SHA256SUMS
    eventually grep -qx finished notified
}

test_a_run_that_its_pipeline_stopped_is_resumed() {
    local flags=(--model "$DEMO/model" --data "$DEMO/train.jsonl" --steps 5 --batch-tokens 512)
    kill_after 10 timeline bash "$ROOT/tests/released/pipeline.sh" run "${flags[@]}"
    [[ ! -e run/finished ]]
    lazylora resume run
    lazylora train --run usual "${flags[@]}"
    same_adapter run usual
}

test_its_pipeline_trains_every_row_of_a_run_that_is_planned_to_be_long() {
    local flags=(--model "$DEMO/model" --data rows.jsonl --max-read-rate 500B)
    head -n 100 "$DEMO/train.jsonl" >rows.jsonl
    lazylora plan "${flags[@]}" | grep 'set aside from --data'
    launch bash "$ROOT/tests/released/pipeline.sh" run "${flags[@]}"
    eventually test -e run/sockets
    kill -KILL -- "-$job"
    await_end
    holds run/run.json 'first.datasets | map(.rows) == [100]'
    lazylora resume run --max-read-rate 1G
    [[ -e run/finished ]]
}

run_tests
