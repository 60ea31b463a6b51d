#!/usr/bin/env bash
# One side of the comparison of one rank with two, each with one thread, on a step that only computes.
# Usage: tests/bench/ranks.sh FOLDER RANKS. With 0 ranks it only makes the model and the data.
set -euo pipefail
PATH=${BUILD:-$(dirname "$0")/../../build}/bin:$PATH
folder=$1 ranks=$2
ROWS=${ROWS:-16} LENGTH=${LENGTH:-256} STEPS=3

if [[ ! -e $folder/data.jsonl ]]; then
    lazylora synth --out "$folder/model" --layers "${LAYERS:-24}" >/dev/null
    jq -nc "range($ROWS) as \$row | {input_ids: [range($LENGTH) | (. * . + 37 * \$row) % 2000]}" \
        >"$folder/data.jsonl"
fi
((ranks > 0)) || exit 0
launcher=()
((ranks == 1)) || launcher=(mpirun --allow-run-as-root --mca oob_tcp_if_include lo --mca pml ob1
    --mca btl 'self,tcp' --mca btl_tcp_if_include lo -np "$ranks")
rm -rf "$folder/run"
began=$EPOCHREALTIME
"${launcher[@]}" lazylora train --model "$folder/model" --data "$folder/data.jsonl" --threads 1 \
    --batch-tokens $((ROWS * LENGTH)) --steps $STEPS --run "$folder/run" >"$folder/log" 2>&1

# From one step's end to the next, which includes waiting, the sum and the checkpoint.
jq -sc --slurpfile run "$folder/run/run.json" "{ranks: $ranks, shares: \$run[0].ranks.shares,
    seconds_per_step: ((last.time - first.time) / (length - 1)), sweeps: map(.seconds),
    whole_command: ($EPOCHREALTIME - $began), last_loss: last.loss}" "$folder/run/metrics.jsonl"
