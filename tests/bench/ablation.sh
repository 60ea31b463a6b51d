#!/usr/bin/env bash
# The demo's recipe with other layers and expert groups, streamed in the least memory that each
# allows: held-out loss against all the bytes read so far, those of filling the cache included.
# Usage: ablation.sh [LAYERS:GROUPS...]
set -euo pipefail
demo=$(dirname "$0")/../../pipelines/demo
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
(($#)) || set -- 0-3:1 0-3:4 0-3:32 2-3:1 2-3:32 3-3:1

for setting; do
    run=$work/$setting
    train=(lazylora train --model "$demo/model" --data "$demo/train.jsonl" --run "$run"
        --eval-data "$demo/heldout.jsonl" --eval-every 10 --steps 60 --batch-tokens 2048 --lr 0.01
        --warmup 5 --threads 1 --chunk-tokens 256 --layers "${setting%:*}" --expert-groups "${setting#*:}")
    memory=$({ "${train[@]}" --memory 1M 2>&1 || true; } | sed -En 's/.*would do is --memory ([0-9]+M).*/\1/p')
    "${train[@]}" --memory "$memory" >"$work/log" 2>&1 || { cat "$work/log" >&2 && exit 1; }
    touch "$run/logs/fill.jsonl"
    jq -rs --slurpfile run "$run/run.json" --slurpfile steps "$run/metrics.jsonl" \
        --slurpfile fill "$run/logs/fill.jsonl" --arg setting "$setting" --arg memory "$memory" '
        def megabytes: [.[].bytes_read] | (add // 0) / 1e5 | round / 10;
        "layers:groups \($setting), \($run[0].adapters[0].parameters) values, --memory \($memory),"
            + " pool \($run[0].layout.pool_bytes) of \($run[0].model.bytes) bytes, fill \($fill | megabytes) MB",
        (.[] | "  step \(.step)\t\($fill + $steps[:.step] | megabytes) MB\tloss \(.loss * 1e4 | round / 1e4)")
    ' "$run/eval.jsonl"
done
