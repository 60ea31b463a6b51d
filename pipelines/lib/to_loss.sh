# shellcheck shell=bash
# lazylora bench --to-loss: trains a real model by several recipes, and has the planner price each
# as Kimi K3 on the Python original's laptop.
# shellcheck disable=SC2154  # the variables are those of job.sh

ORIGINAL=(--steps=100 --batch-tokens=1024 --lr=5e-4 --warmup=5)
LAPTOP=(--max-read-rate 115M --gflops 300 --threads 4 --memory 6G --free-space 117G)
ADAMW_RATES=(1.5e-4 2.5e-4 4e-4 7e-4 1.2e-3 2e-3 3.3e-3 5.5e-3)
HELD_OUT_BYTES=50000
CURVE_POINTS=10

# quietly COMMAND...: its remarks are shown only if it fails.
quietly() { in_foreground "$@" 2>"$folder/remarks" || { cat "$folder/remarks" >&2 && exit 2; }; }

set_rows_aside() {
    local sets=$folder/sets
    quietly lazylora split --model "${SETTING_MODEL[0]}" "${data[@]}" --max-length 1024 --out "$sets" >&2
    awk -v most="$HELD_OUT_BYTES" '{ print } (bytes += length) > most { exit }' "$sets/heldout.jsonl" >"$sets/some.jsonl"
    data=(--data "$sets/train.jsonl") held_out=(--eval-data "$sets/some.jsonl")
}

# train_by NAME FLAG...: a run that has finished is not repeated.
train_by() {
    local steps every=() machine=(--precision "$SETTING_PRECISION" --isa "$SETTING_ISA" --threads "$SETTING_THREADS")
    [[ ${SETTING_MEMORY:-0} == 0 ]] || machine+=(--memory "${SETTING_MEMORY}B")
    [[ -z $SETTING_SCRATCH ]] || machine+=(--scratch "$SETTING_SCRATCH")
    local flags=("${SETTING_MODEL[@]/#/--model=}" "${data[@]}" "${held_out[@]}" --max-length 1024 "${machine[@]}" "${@:2}")
    if [[ $SETTING_CURVES ]]; then
        quietly lazylora plan "${flags[@]}" --json >"$folder/own-plan.json"
        steps=$(jq .steps "$folder/own-plan.json")
        every=(--eval-every $(((steps + CURVE_POINTS - 1) / CURVE_POINTS)))
    elif [[ -e $kept/$1/run.json ]]; then
        mapfile -t every < <(jq -r '.settings.eval_every // 0 | select(. > 0) | "--eval-every=\(.)"' "$kept/$1/run.json")
    fi
    say "training by the recipe '$1'"
    in_foreground lazylora train "${flags[@]}" "${every[@]}" --keep 1 --run "$kept/$1" >/dev/null
}

# A chat template may write the date into every row, and the recipes may run on several days.
keep_the_originals_date() {
    local day
    day=$(jq -r '.chat_date // ""' "$kept/original/run.json")
    [[ -z $day ]] || SOURCE_DATE_EPOCH=$(date -ud "$day" +%s)
    export SOURCE_DATE_EPOCH
}

# As many tokens as the original's recipe took, in rows of the data's lengths and labels.
write_stand_in_rows() {
    local tokens
    tokens=$(jq -s 'map(.tokens) | add' "$kept/original/metrics.jsonl")
    quietly lazylora tokenize --model "${SETTING_MODEL[0]}" "${data[@]}" --max-length 1024 --json >"$folder/tokens.jsonl"
    head -n "$tokens" "$folder/tokens.jsonl" | jq -cs --argjson tokens "$tokens" '
        label $enough | foreach (range($tokens) as $_ | .[] | select(.labels[1:] | any(. >= 0))) as $row
            (0; . + ($row.input_ids | length);
             if . > $tokens then break $enough else $row | {input_ids, labels} | map_values(map(if . < 0 then . else . % 256 end)) end)' \
        >"$folder/stand-in.jsonl"
    rm "$folder/tokens.jsonl"
}

# price FLAG...: into $folder/price.json.
price() {
    quietly lazylora plan --model "$priced" --data "$folder/stand-in.jsonl" "${LAPTOP[@]}" "$@" --json >"$folder/price.json"
}

# score NAME FLAG...: adds a line to the results. The price is that of the steps as they were taken.
score() {
    local run=$kept/$1 taken word others=()
    for word in "${@:2}"; do
        [[ $word =~ ^--(steps|epochs|batch-tokens|optimizer)= ]] || others+=("$word")
    done
    mapfile -t taken < <(jq -rs --slurpfile run "$run/run.json" --slurpfile rows "$folder/stand-in.jsonl" '
        "--optimizer=\(if $run[0].layout.probe_tokens then "orthogonal" else "adamw" end)", "--steps=\(length)",
        "--batch-tokens=\([(map(.tokens) | add / length | ceil), ($rows[].input_ids | length)] | max)"' "$run/metrics.jsonl")
    price "${taken[@]}" "${others[@]}"
    jq -c --arg name "$1" --arg flags "${*:2}" --slurpfile steps "$run/metrics.jsonl" --slurpfile losses "$run/eval.jsonl" \
        --slurpfile target "$kept/original/eval.jsonl" -L "$lib" 'include "to_loss"; score($name; $flags; $steps; $losses; $target)' \
        "$folder/price.json" >>"$folder/scores.jsonl"
}

# read_recipe KEY=VALUE,...: sets $words. A piece with no '=' continues the value before it.
read_recipe() {
    if [[ $1 != [a-z]*=* || ,$1 =~ ,(variant|run|model|data|eval-data)= ]]; then
        say "--recipe $1: give flags of train for one adapter on the same data, such as steps=20,lr=1e-3"
        exit 2
    fi
    mapfile -t words < <(sed -E 's/(^|,) *([a-z-]+=)/\n--\2/g; s/^\n//' <<<"$1")
}

try() {
    train_by "$@"
    score "$@"
}

# tune_adamw FLAG...: five rates in a row, grown from the middle two at whichever end is better.
tune_adamw() {
    local low=3 high=4 place
    for place in $low $high; do
        try "adamw-${ADAMW_RATES[place]}" "$@" "--lr=${ADAMW_RATES[place]}"
    done
    while ((high - low < 4)); do
        if jq -es --arg low "adamw-${ADAMW_RATES[low]}" --arg high "adamw-${ADAMW_RATES[high]}" \
            'INDEX(.recipe) | .[$low].loss < .[$high].loss' "$folder/scores.jsonl" >/dev/null; then
            place=$((--low))
        else
            place=$((++high))
        fi
        try "adamw-${ADAMW_RATES[place]}" "$@" "--lr=${ADAMW_RATES[place]}"
    done
}

bench_to_loss() {
    local kept=${SETTING_CACHE:-$folder/kept} data=("${SETTING_DATA[@]/#/--data=}") held_out=("${SETTING_EVAL_DATA[@]/#/--eval-data=}")
    local priced=${SETTING_PRICE_AS:-$kept/hollow-k3} recipe words size
    make_folder "$kept"
    ((${#held_out[@]})) || set_rows_aside
    [[ $SETTING_PRICE_AS || -e $priced/config.json ]] || in_foreground lazylora-synth --out "$priced" --preset k3 --hollow >&2

    # A mistyped recipe must not wait for the others.
    echo '{"input_ids": [1, 2]}' >"$folder/stand-in.jsonl"
    price
    for recipe in "${SETTING_RECIPE[@]}"; do
        read_recipe "$recipe"
        price "${words[@]}"
    done

    train_by original "${ORIGINAL[@]}"
    keep_the_originals_date
    write_stand_in_rows
    score original "${ORIGINAL[@]}"
    price
    mapfile -t size < <(jq -r '"--optimizer=\(.optimizer)", "--steps=\(.steps)", "--batch-tokens=\([.batch_tokens, 1024] | max)"' "$folder/price.json")
    try default "${size[@]}"
    [[ -z $SETTING_TUNE_ADAMW ]] || tune_adamw "${size[@]:1}"
    for recipe in "${SETTING_RECIPE[@]}"; do
        read_recipe "$recipe"
        try "${recipe//[^A-Za-z0-9.,=_-]/_}" "${words[@]}"
    done

    [[ -z $SETTING_JSON ]] || { cat "$folder/scores.jsonl" && return; }
    jq -rs --arg priced "${SETTING_PRICE_AS:-Kimi K3}" -L "$lib" 'include "to_loss"; table($priced)' "$folder/scores.jsonl"
}
