#!/usr/bin/env bash
# The plan's time for a step against the mean of the measured ones. It needs an idle machine.
# usage: tests/bench/plan.sh BUILD_DIR [MODEL...]
set -euo pipefail
PATH=$(realpath "$1")/bin:$PATH
demo=$(dirname "$0")/../../pipelines/demo
models=("${@:2}")
((${#models[@]})) || models=(ibm-granite/granite-3.1-1b-a400m-instruct HuggingFaceTB/SmolLM2-135M-Instruct "$demo/model")
folder=$(mktemp -d -p /var/tmp)
trap 'rm -rf "$folder"' EXIT

for model in "${models[@]}"; do
    for batch in 256 512 2048; do
        rm -rf "$folder/run"
        lazylora train --model "$model" --data "$demo/train.jsonl" --steps 4 --batch-tokens "$batch" --memory 900M \
            --run "$folder/run" >"$folder/said" 2>&1 || { cat "$folder/said" && exit 1; }
        grep -E '^  busy' "$folder/said" || true
        jq -rs --arg name "${model##*/}, $batch tokens" --slurpfile run "$folder/run/run.json" '
            def short: . * 1000 | round / 1000;
            (map(.seconds) | add / length) as $measured | $run[0].layout.seconds_per_step as $planned
            | "\($name): planned \($planned | short) s, measured \($measured | short) s, ratio \($planned / $measured | short)"
            ' "$folder/run/metrics.jsonl"
    done
done
