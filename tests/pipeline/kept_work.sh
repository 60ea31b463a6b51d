#!/usr/bin/env bash
# eval, generate and trace go on from their last layer.
# shellcheck disable=SC2016  # jq's variables
source "$(dirname "$0")/../harness.sh"
source "$ROOT/tests/jobs.sh"
source "$ROOT/tests/faults.sh"

kept_folder() { compgen -G "$TMPDIR/lazylora-[egt]*"; }

# stop_after SIGNAL N COMMAND...: once it has finished N layers in all. ./run is then its kept work,
# and ./timeline outlasts that.
stop_after() {
    launch "${@:3}"
    eventually kept_folder >/dev/null
    ln -sfn "$(kept_folder)" run
    await_layers "$2" || fail "it ended before it could be stopped: $(cat log)"
    kill "-$1" -- "-$job"
    await_end
    ln -f run/logs/timeline.jsonl "$TMPDIR/timeline" && ln -sf "$TMPDIR/timeline" timeline
}

layers_done_twice() { jq -s 'length - (map([.step, .layer]) | unique | length)' timeline; }
figures() { jq -c 'del(.bytes_read)' "$@"; }

use_eval() {
    use_case small
    cp "$golden/data.jsonl" rows.jsonl
    measure=(lazylora eval --model "$golden/model" --data rows.jsonl --threads 1 --batch-tokens 100 --max-length 100
        --adapter "$golden/adapter" "$golden/trained")
}

test_an_eval_that_is_killed_halfway_does_one_layer_twice_and_prints_the_same() {
    use_eval
    "${measure[@]}" >whole
    holds whole 'first.sweeps >= 3'
    stop_after KILL 12 "${measure[@]}"
    "${measure[@]}" --memory 1G >again 2>said
    grep 'going on from the last finished layer' said
    same "$(figures again)" "$(figures whole)"
    (($(layers_done_twice) <= 1))
    same "$(ls "$TMPDIR")" timeline
}

test_kept_work_is_not_used_for_other_input_or_if_it_is_damaged() {
    use_optimised_build
    use_eval
    "${measure[@]}" >whole
    stop_after TERM 12 "${measure[@]}"
    grep 'to go on from the last finished layer, run the same command again' log
    # Between two sweeps there is no stream.
    for file in $(compgen -G 'run/sweep/stream.*') run/outcomes/*; do flip "$file" 9; done
    same "$("${measure[@]}" | figures)" "$(figures whole)"

    stop_after KILL 12 "${measure[@]}"
    "${measure[@]}" --afresh 2>said | figures | cmp - <(figures whole)
    same "$(grep -c 'going on' said)" 0

    stop_after KILL 12 "${measure[@]}"
    sed -i 1d rows.jsonl
    "${measure[@]}" >again 2>said
    grep 'the input has changed' said
    same "$(figures again)" "$("${measure[@]}" | figures)"
}

test_old_work_is_removed_and_a_folder_of_someone_elses_is_not_used() {
    use_optimised_build
    use_eval
    stop_after KILL 3 "${measure[@]}"
    local place
    place=$(kept_folder)
    "${measure[@]}" --max-tokens 100
    [[ -e $place/run.json ]]
    touch -d '40 days ago' "$place"
    "${measure[@]}" --max-tokens 100
    [[ ! -e $place ]]
    mkdir mine && echo keep >mine/run.json && ln -s "$PWD/mine" "$place"
    "${measure[@]}"
    same "$(ls mine) $(cat mine/run.json)" 'run.json keep'
}

# The kills fall anywhere, also after a layer has saved its recurrent state.
test_sampled_answers_survive_many_kills() {
    use_optimised_build
    use_case small
    local layers answer=(lazylora generate --model "$golden/model" --adapter "$golden/adapter" --compare
        --prompt-ids "$(seq -s, 40)" --prompt-ids '7,8' --batch-tokens 16 --temperature 1 --ignore-eos
        --max-tokens 150 --threads 1 --json)
    "${answer[@]}" >whole
    for layers in 5 40 80 120 160 200 240 280; do stop_after KILL "$layers" "${answer[@]}"; done
    "${answer[@]}" --log sweeps 2>said | cmp - whole
    same "$(grep -c warning said)" 0
    (($(layers_done_twice) <= 8))
    holds sweeps 'map(.sweep) == [range(1; length + 1)]'
}

test_work_is_kept_and_removed_where_the_adapter_changes_a_setting() {
    use_optimised_build
    lazylora train --model "$DEMO/model" --data "$DEMO/train.jsonl" --run chat --steps 1 --batch-tokens 128
    local answer=(lazylora generate --run chat --chat --prompt Hi --max-tokens 200 --ignore-eos --json)
    "${answer[@]}" >whole
    same "$(ls "$TMPDIR")" ''
    stop_after KILL 20 "${answer[@]}"
    "${answer[@]}" 2>said | cmp - whole
    grep 'going on' said
    same "$(ls "$TMPDIR")" timeline
}

test_a_template_keeps_the_day_on_which_the_work_began() {
    use_optimised_build
    mkdir model
    cp "$ROOT"/tests/families/{granitemoe/model,tokenizer}/* model
    local answer=(lazylora generate --model model --chat --prompt Hi --max-tokens 200 --ignore-eos --json)
    SOURCE_DATE_EPOCH=0 "${answer[@]}" >whole
    SOURCE_DATE_EPOCH=0 stop_after KILL 20 "${answer[@]}"
    SOURCE_DATE_EPOCH=86400 "${answer[@]}" 2>said | cmp - whole
    grep 'going on' said
}

test_a_trace_goes_on_with_what_it_has_recorded() {
    use_case small
    local trace=(lazylora trace "${inputs[@]}" --batch-tokens 100 --max-length 100 --threads 1) name
    "${trace[@]}" --out whole
    stop_after KILL 12 "${trace[@]}" --out again
    "${trace[@]}" --out again
    (($(layers_done_twice) <= 1))
    for name in whole/*.bin; do cmp "$name" "again/${name##*/}"; done
    same "$(jq -c '[.loss, .token_norms]' again/trace.json)" "$(jq -c '[.loss, .token_norms]' whole/trace.json)"
}

test_a_trace_whose_scratch_is_lost_redoes_its_sweep() {
    use_optimised_build
    use_case small
    local trace=(lazylora trace "${inputs[@]}" --threads 1)
    "${trace[@]}" --out whole
    refused 1 'was killed' env LD_PRELOAD="$BUILD/tools/faulty_writes" FAULT_KIND=kill FAULT_FILES='*/mark.0' \
        FAULT_AFTER=2 "${trace[@]}" --out again
    rm "$(kept_folder)"/sweep/stream.*
    "${trace[@]}" --out again 2>&1 | grep 'redoing the sweep'
    cmp {whole,again}/trace.bin
}

test_answers_whose_past_is_lost_start_over_and_are_printed_once() {
    use_optimised_build
    use_case small
    local answer=(lazylora generate --model "$golden/model" --prompt-ids '7,8' --temperature 1 --ignore-eos
        --max-tokens 150 --threads 1)
    "${answer[@]}" >whole
    stop_after KILL 40 "${answer[@]}"
    rm run/recall/*
    "${answer[@]}" 2>said | cmp - whole
    grep 'starting over' said
}

run_tests
