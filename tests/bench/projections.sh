#!/usr/bin/env bash
# For each config.json: checks a hollow model of its full size, and plans 100,000 tokens on a laptop with an SSD.
# usage: tests/bench/projections.sh BUILD_DIR CONFIG...
set -euo pipefail
PATH=$(realpath "$1")/bin:$PATH
LAPTOP=(--gflops 300 --threads 4 --memory 6G --disk-rate 2G --free-space 117G --hold-out 0)
folder=$(mktemp -d -p /var/tmp)
trap 'rm -rf "$folder"' EXIT

jq -nc 'range(200) as $row | {input_ids: [range(500) | (. * 7 + $row) % 250]}' >"$folder/rows.jsonl"
for config in "${@:2}"; do
    echo "== $(basename "$config" .json)"
    lazylora synth --config "$config" --hollow --out "$folder/model" 2>&1 | sed -n '$s/^[^ ]* //p'
    lazylora check --model "$folder/model" 2>/dev/null | tail -n 1
    lazylora plan --model "$folder/model" --data "$folder/rows.jsonl" "${LAPTOP[@]}" 2>&1 |
        grep -E '^  (optimizer|batch|time|limited by) '
    rm -r "$folder/model"
done
