#!/usr/bin/env bash
# Watching a run, stopping it, extending it, and what it holds out.
# shellcheck disable=SC2016  # jq's variables
source "$(dirname "$0")/../harness.sh"
source "$ROOT/tests/jobs.sh"
source "$ROOT/tests/faults.sh"

use_demo() {
    head -n "${1-24}" "$DEMO/train.jsonl" >rows.jsonl
    head -n 4 "$DEMO/heldout.jsonl" >held-out.jsonl
    train=(lazylora train --model "$DEMO/model" --data rows.jsonl --batch-tokens 256 --threads 1)
}

# hold_in_step COMMAND...: the run is in the middle of a step until `release`.
hold_in_step() {
    launch "$@"
    trap 'kill -KILL -- "-$job" 2>/dev/null || true' EXIT
    await_layers 11
    compute=$(stage_pid compute)
    kill -STOP "$compute"
}
release() { kill -CONT "$compute"; }

data_of_page() { sed -n 's|^<script id="data"[^>]*>\(.*\)</script>$|\1|p' "$1"; }

test_a_run_stops_when_its_step_is_saved_and_a_watched_page_follows_it() {
    use_demo
    hold_in_step "${train[@]}" --steps 1000 --run run --supervise
    lazylora report run --watch --interval 0.1 >page &
    local watcher=$! steps
    eventually test -s page
    data_of_page run/report.html | jq -e '.watch.seconds == 0.1'
    lazylora stop run | grep 'will stop when step'
    lazylora status run | grep 'will stop'
    lazylora stop run --cancel --json | jq -e '.stop_wanted == false'
    lazylora stop run
    release
    lazylora stop run --wait | grep 'is stopped'
    await_end
    same "$ended" 143
    steps=$(wc -l <run/metrics.jsonl)
    holds run/logs/timeline.jsonl "last | .step == $steps and .phase == \"backward\" and .layer == 0"
    cmp run/adapter/adapter_model.safetensors run/checkpoints/step-*0"$steps"/adapter_model.safetensors
    [[ ! -e run/logs/failures.log ]]
    wait "$watcher"
    jq '.step = 0 | .fraction = 0' run/status.json >lagging && mv lagging run/status.json
    lazylora status run --json | jq -e ".step == $steps and .fraction == $steps / .steps"
    data_of_page run/report.html | jq -e ".watch == null and .runs[0].steps_done == $steps"

    launch lazylora resume run
    await_layers "$(($(wc -l <run/logs/timeline.jsonl) + 30))" || fail "the old request stopped it"
}

test_status_draws_the_losses() {
    use_optimised_build
    use_demo
    "${train[@]}" --steps 3 --eval-data held-out.jsonl --run run
    jq -c '.loss = [0, 8, 4, 1][.step]' run/metrics.jsonl >edited && mv edited run/metrics.jsonl
    jq -c '.loss = 8 - .step' run/eval.jsonl >edited && mv edited run/eval.jsonl
    PATH=$BUILD/sanitized/bin:$PATH lazylora status run | tee shown
    grep -E '8.0000 ┤o {17}•' shown
    grep -E '1.0000 ┤ {52}(·){3}•$' shown
    same "$(grep -E '[┤│]' shown | grep -n 'o$' | cut -d: -f1)" 4
}

# The adapter and the moments after a step.
saved() { cat "$1"/checkpoints/step-*0"$2"/{adapter_model.safetensors,optimizer.state} | cksum; }

# While the rate is still warming up it owes nothing to the run's length.
test_six_steps_extended_to_ten_are_the_ten_steps() {
    use_optimised_build
    use_demo
    train+=(--warmup 6 --eval-data held-out.jsonl)
    "${train[@]}" --steps 6 --run run
    cp run/metrics.jsonl six
    refused 2 'is a run with --steps at 6, not 5' lazylora resume run --steps 5
    [[ -e run/finished ]]
    lazylora resume run --steps 10 2>said
    grep 'extending the run from 6 to 10 steps, after step 6' said
    "${train[@]}" --steps 10 --run whole
    same "$(saved run 10)" "$(saved whole 10)"
    cmp six <(head -n 6 run/metrics.jsonl)
    holds run/eval.jsonl 'map(.step) == [0, 6, 10]'
    holds run/logs/timeline.jsonl 'map(select(.phase == "backward" and .layer == 0) | .step) == [range(1; 11)]'
    "${train[@]}" --steps 10 --run run 2>&1 | grep 'nothing to do'
}

test_an_extended_run_takes_the_longer_runs_rates_and_keeps_its_warm_up() {
    use_optimised_build
    use_demo
    "${train[@]}" --steps 6 --lr 0.001 --run run
    "${train[@]}" --steps 10 --lr 0.001 --run run
    holds run/metrics.jsonl 'def rate($steps): 0.0005 * (1 + (3.141592653589793 * (.step - 1) / $steps | cos));
        length == 10 and all(.lr / rate(if .step > 6 then 10 else 6 end) - 1 | fabs < 1e-9)'
    cp -r run/adapter ten
    "${train[@]}" --steps 6 --lr 0.001 --run redone
    rm -r redone/checkpoints/step-000006
    cp -r redone/checkpoints/step-000005 redone/checkpoints/step-000006 # not that step's
    lazylora resume redone --steps 10 2>&1 | grep 'goes back to step 5'
    diff -r ten redone/adapter
    rm -r run/checkpoints
    refused 2 'no checkpoint left' lazylora resume run --steps 11
    [[ -e run/finished ]]
}

test_a_run_is_extended_from_the_middle_of_any_sweep() {
    use_optimised_build
    use_demo
    head -n 20 "$DEMO/heldout.jsonl" >held-out.jsonl
    train+=(--warmup 2 --eval-data held-out.jsonl)
    "${train[@]}" --steps 4 --run whole
    "${train[@]}" --steps 2 --run two
    local layers
    layers=$(jq -s 'map(select(.step < 3)) | length' two/logs/timeline.jsonl)
    for layers in $((layers - 5)) $((layers + 2)); do # in step 2, and in the measuring after it
        rm -rf run
        kill_after "$layers" timeline "${train[@]}" --steps 2 --run run
        lazylora resume run --steps 4 2>said
        same "$(saved run 4) $(grep -c warning said)" "$(saved whole 4) 0"
    done
}

test_more_epochs_train_every_row_once_more() {
    use_optimised_build
    use_demo 10
    "${train[@]}" --optimizer orthogonal --layers 2-3 --run run
    local tokens
    tokens=$(jq '.datasets[0].tokens' run/run.json)
    lazylora resume run --epochs 2
    lazylora resume run --epochs 3 2>said
    holds run/metrics.jsonl "(map(.tokens) | add) == 3 * $tokens and map(.step) == [range(1; length + 1)]
        and map(.revisions // 0)[:2] == [1, 0]"
    same "$(grep -c warning said)" 0
    lazylora resume run --steps 12
    refused 2 '--epochs 2 makes . steps, and .* has 12 already' lazylora resume run --epochs 2
    refused 2 'give one' lazylora resume run --epochs 9 --steps 99
}

test_a_variant_that_has_ended_is_not_extended() {
    use_optimised_build
    use_demo 10
    "${train[@]}" --variant long --variant short:data=held-out.jsonl --run run
    refused 2 'variant short ended at step 1' lazylora resume run --epochs 2
}

test_patience_ends_a_run_whose_held_out_loss_has_stopped_falling() {
    use_demo 4
    train+=(--lr 0.03 --steps 40 --warmup 2 --eval-data held-out.jsonl --run run)
    "${train[@]}" --eval-every 1 --patience 2 --json >summary
    holds summary 'first | .ended_early and .steps == .best_step + 2 and .steps < 40'
    local steps
    steps=$(jq .steps summary)
    holds run/logs/timeline.jsonl "last | .step == $steps + 1 and .phase == \"head\""
    use_optimised_build
    lazylora status run | grep 'ended by --patience'
    mv run/adapter last
    lazylora resume run 2>&1 | grep 'stopped falling'
    cmp {last,run/adapter}/adapter_model.safetensors
    lazylora resume run --patience 3 --json >summary
    holds summary "first | .steps > $steps and .steps == .best_step + 3"
    lazylora resume run --patience 0 --json >summary
    holds summary 'first | .steps == 40 and (.ended_early | not)'
    holds run/eval.jsonl 'map(.step) == [range(41)]'
    refused 2 'nothing to measure' lazylora train --model "$DEMO/model" --data rows.jsonl --patience 2 --run small
}

test_each_held_out_file_has_its_own_curve_even_after_a_kill() {
    use_demo
    mkdir old new
    head -n 14 "$DEMO/heldout.jsonl" >new/rows.jsonl
    seq -f '{"text": "It was on day %g that the ship came in."}' 9 >old/rows.jsonl
    train+=(--eval-data {new,old}/rows.jsonl --steps 2 --eval-every 1 --variant a:lr=0.01 --variant b --precision fp32)
    kill_after 7 timeline "${train[@]}" --run run
    lazylora resume run | grep 'new/rows.jsonl [0-9.]* to [0-9.]*, old/rows.jsonl'
    use_optimised_build
    lazylora eval --run run --precision fp32 --threads 1 >alone
    holds run/eval.jsonl 'def near(a; b): (a / b - 1 | fabs) < 1e-6; . as $lines | length == 6 and ($alone | length == 4 and all(
        . as $one | $lines | map(select(.name == $one.name).files[$one.file | split("/")[-2:] | join("/")].loss)
        | near(first; $one.base.loss) and near(last; $one.adapter.loss)))' --slurpfile alone alone
}

test_a_long_run_whose_recipe_is_open_sets_rows_aside() {
    local long=(lazylora plan --model "$DEMO/model" --data "$DEMO/train.jsonl" --gflops 0.005)
    rows() { "$@" --json | jq -c '[.datasets[].rows]'; }
    "${long[@]}" | grep 'set aside from --data'
    use_optimised_build
    same "$(rows "${long[@]}")" '[373,7]'
    # A stored run goes on only if every later lazylora picks the same rows.
    same "$("${long[@]}" --json | jq -r '.datasets[1].fingerprint')" 139a9aefa939a3e6
    same "$(rows "${long[@]}" --hold-out 0)" '[380]'
    same "$(rows "${long[@]}" --lr 0.001)" '[380]'
    same "$(rows lazylora plan --model "$DEMO/model" --data "$DEMO/train.jsonl")" '[380]'
    launch lazylora train --model "$DEMO/model" --data "$DEMO/train.jsonl" --max-read-rate 500B --run run
    trap 'kill -KILL -- "-$job"' EXIT
    eventually test -e run/run.json
    jq -e '.rows_set_aside == 7 and .measure_every == (.layout.steps / 10 | ceil)' run/run.json
}

test_rows_set_aside_are_never_trained_and_outlast_their_file() {
    use_demo 12
    cat rows.jsonl rows.jsonl >twice && mv twice rows.jsonl
    refused 2 'would leave nothing of the 12 different rows' "${train[@]}" --hold-out 12 --run run
    "${train[@]}" --hold-out 3 --steps 2 --precision fp32 --run run
    same "$(jq -c '[.datasets[].rows]' run/run.json)" '[18,3]'
    use_optimised_build
    lazylora resume run --steps 3
    rm rows.jsonl
    lazylora resume run --steps 4
    lazylora eval --run run --precision fp32 >>run/eval.jsonl
    holds run/eval.jsonl 'map(.step) == [0, 1, 2, 3, 4, null] and last.share_in_training == 0
        and (last.adapter.loss / .[4].loss - 1 | fabs) < 1e-6'
}

run_tests
