#!/usr/bin/env bash
# Times one-thread ranks on a step that only computes: a layer of the real widths, held in memory.
# Usage: tests/bench/ranks.sh FOLDER one|two|apart|none
#   one, two   that many ranks on the whole batch; two talk over TCP
#   apart      two separate runs at once, each on half of it: the most that this machine can give
#   none       only makes the model and the data
set -euo pipefail
PATH=${BUILD:-$(dirname "$0")/../../build}/bin:$PATH
folder=$1 way=$2 tokens=${TOKENS:-256}

[[ -e $folder/model ]] || lazylora synth --out "$folder/model" --preset k3 --attention M --layers 1 \
    --dense-layers 0 --experts 16 --vocab 2080 --hollow >/dev/null
jq -nc "range($tokens / 64) as \$row | {input_ids: [range(64) | (. * . + 37 * \$row) % 2000]}" \
    >"$folder/data.jsonl"
rm -rf "$folder"/run*

# train RUN TOKENS [LAUNCHER...]
train() {
    local began=$EPOCHREALTIME
    "${@:3}" lazylora train --model "$folder/model" --data "$folder/data.jsonl" --threads 1 \
        --memory 3G --batch-tokens "$2" --steps 1 --run "$1" >"$1.log" 2>&1
    # From the first layer's start until the gradients have been summed and measured.
    jq -c --slurpfile run "$1/run.json" --slurpfile layers "$1/logs/timeline.jsonl" \
        "{way: \"$way\", shares: \$run[0].ranks.shares, tokens, loss, compute_busy,
        step_seconds: (.time - \$layers[0].time + \$layers[0].seconds),
        command_seconds: ($EPOCHREALTIME - $began)}" "$1/metrics.jsonl"
}

case $way in
one) train "$folder/run" "$tokens" ;;
two) train "$folder/run" "$tokens" mpirun --allow-run-as-root --mca oob_tcp_if_include lo \
    --mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo -np 2 ;;
apart)
    train "$folder/run-a" $((tokens / 2)) &
    train "$folder/run-b" $((tokens / 2))
    wait $!
    ;;
esac
