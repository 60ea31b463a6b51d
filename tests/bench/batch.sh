#!/usr/bin/env bash
# What a large batch costs: the demo model, streamed from a capped disk, with the automatic batch, a
# quarter and a sixteenth of it. Every run has a schedule of its own that ends with its time, so that
# each line is what that much time can buy. Up to three runs share two cores, which the disk's cap
# leaves partly idle.
# Usage: batch.sh [SECONDS...]
set -euo pipefail
demo=$(dirname "$0")/../../pipelines/demo
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
(($#)) || set -- 5 10 20 40

# The plainest kernels, so that a step's fixed costs stay small beside its arithmetic on a fast processor too.
# Rows are cut to fit the smallest batch.
JOB=(--model "$demo/model" --data "$demo/train.jsonl" --max-length 64 --threads 1 --isa portable)

# streamed COMMAND FLAG...: in the least memory that works, so that every sweep reads the model again.
streamed() {
    local memory command=(lazylora "$@" "${JOB[@]}" --chunk-tokens 256)
    memory=$({ "${command[@]}" --memory 1M 2>&1 || true; } | sed -En 's/.*would do is --memory ([0-9]+M).*/\1/p')
    "${command[@]}" --memory "$memory"
}

train() {
    streamed train --max-read-rate "$rate" --run "$work/$1" "${@:2}" >"$work/$1.log" 2>&1 ||
        { cat "$work/$1.log" >&2 && return 1; }
}

# measure SECONDS BATCH LR
measure() {
    local name=$1-$2-$3 steps
    steps=$(jq -s "$1 / (.[1:] | map(.seconds) | add / length) | round" "$work/pace-$2/metrics.jsonl")
    train "$name" --batch-tokens "$2" --lr "$3" --steps "$steps"
    lazylora eval --model "$demo/model" --adapter "$work/$name/adapter" --data "$demo/heldout.jsonl" --json 2>/dev/null |
        jq -c --slurpfile steps "$work/$name/metrics.jsonl" "{batch: $2, lr: $3, steps: $steps,
            tokens: ([\$steps[].tokens] | add), seconds: ([\$steps[].seconds] | add * 10 | round / 10),
            held_out_loss: (.adapter.loss * 1e4 | round / 1e4)}"
}

# The cap at which this processor's arithmetic catches up with the disk just below 1,024 tokens.
rate=$(streamed plan --steps 50 --batch-tokens 1024 --json |
    jq '1.1 * .bytes_read_per_step / .arithmetic_seconds | round')
echo "the disk is capped at $rate bytes a second"
lazylora plan "${JOB[@]}" --steps 50 --max-read-rate "$rate" --memory 55M | grep -E 'batch  |limited' | tee "$work/plan"
auto=$(awk '$1 == "batch" { print $2 }' "$work/plan")
for batch in "$auto" $((auto / 4)) $((auto / 16)); do
    train "pace-$batch" --batch-tokens "$batch" --steps 5
done
for seconds; do
    for batch in "$auto" $((auto / 4)) $((auto / 16)); do measure "$seconds" "$batch" 0.01 & done
    for _ in 1 2 3; do wait -n; done
    measure "$seconds" $((auto / 4)) 0.005 &
    measure "$seconds" $((auto / 16)) 0.0025
    wait $!
done
