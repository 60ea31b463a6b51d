#!/usr/bin/env bash
# lazylora bench: times the products, then real-size layers through the five stages.
source "$(dirname "$0")/job.sh"

configure bench "$@"
open_temporary
cp "$sockets/run.json" "$folder/run.json"
typed() { jq -j "$1 // empty" "$folder/run.json"; }
cache=$(typed .settings.cache) tokens=$(typed .settings.tokens) run=$folder/run

show() {
    [[ -z $(typed .settings.json) ]] || { jq -c . "$1" && return; }
    jq -r --arg profile "$(typed .settings.profile)" -f "$(dirname "$0")/bench.jq" "$1"
}

# time_part PART SYNTH-FLAG...: prepared as a training step, which compute then times a part of.
time_part() {
    local part=$1 model=${cache:-$run}/$1
    shift
    make_folder "$run/logs"
    [[ -e $model/config.json ]] ||
        in_foreground lazylora-synth --out "$model" --preset k3 --layers 1 --dense-layers 0 "$@" >&2
    in_foreground lazylora-trunk --model "$model" --out "$model-trunk" >&2
    jq -nc "{input_ids: [range([$tokens, 1024] | min)]}" >"$run/row.jsonl"
    lazylora-configure "$sockets/train.json" train --model "$model" --run "$run" \
        --data "$run/row.jsonl" --batch-tokens "$tokens" --steps 1
    jq --slurpfile typed "$folder/run.json" --arg part "$part" --arg trunk "$model-trunk" \
        '.bench = $part | .scratch = .settings.run + "/scratch"
         | .settings += $typed[0].settings + {trunk: $trunk}' \
        "$sockets/train.json" >"$sockets/run.json"
    prepare "$run"
    advertise "$run"
    run_stages "$run" >/dev/null
    show "$run/bench.json"
    rm -rf "$run"
}

for part in $(typed '.settings.part // ["products", "layer"] | join(" ")'); do
    case $part in
    products)
        in_foreground lazylora-bench-products "$folder" >"$folder/products.json"
        show "$folder/products.json"
        ;;
    layer) time_part layer --attention K --vocab 2048 ;;
    mla) time_part mla --attention M --vocab 2048 ;;
    head) time_part head --attention M --experts 16 ;;
    esac
done
