#!/usr/bin/env bash
# What a large batch costs: the demo model, streamed from a capped disk, with the automatic batch, a
# quarter and a sixteenth of it. Every run has a schedule of its own that ends with its time, so that
# each line is what that much time can buy. The runs of one time share the processor, which the
# disk's cap leaves mostly idle.
# Usage: batch.sh [SECONDS...]
set -euo pipefail
demo=$(dirname "$0")/../../pipelines/demo
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
(($#)) || set -- 5 10 20 40
rate=${RATE:-24M}

# Its memory is the least that works, so that the model is read again in every sweep.
train() {
    local memory command=(lazylora train --model "$demo/model" --data "$demo/train.jsonl" --threads 1
        --max-read-rate "$rate" --chunk-tokens 256 --run "$work/$1" "${@:2}")
    memory=$({ "${command[@]}" --memory 1M 2>&1 || true; } | sed -En 's/.*would do is --memory ([0-9]+M).*/\1/p')
    "${command[@]}" --memory "$memory" >"$work/$1.log" 2>&1 || { cat "$work/$1.log" >&2 && return 1; }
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

lazylora plan --model "$demo/model" --data "$demo/train.jsonl" --threads 1 --steps 50 \
    --max-read-rate "$rate" --memory 55M | grep -E 'batch  |limited' | tee "$work/plan"
auto=$(awk '$1 == "batch" { print $2 }' "$work/plan")
for batch in "$auto" $((auto / 4)) $((auto / 16)); do
    train "pace-$batch" --batch-tokens "$batch" --steps 5
done
for seconds; do
    measure "$seconds" "$auto" 0.01 &
    for lr in 0.01 0.005; do measure "$seconds" $((auto / 4)) $lr & done
    for lr in 0.01 0.0025; do measure "$seconds" $((auto / 16)) $lr & done
    for _ in {1..5}; do wait -n; done
done
