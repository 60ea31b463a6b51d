#!/usr/bin/env bash
# Training under mpirun, with every rank on this machine.
source "$(dirname "$0")/../harness.sh"
source "$(dirname "$0")/../jobs.sh"

# mpirun's own traffic stays on the loopback interface.
MPIRUN=(timeout 120 mpirun --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo
    --mca odls_base_sigkill_timeout 0 --mca pml ob1)
SHARED_MEMORY=(--mca btl 'self,vader')
TCP=(--mca btl 'self,tcp' --mca btl_tcp_if_include lo)

# ranks N COMMAND...
# Open MPI 4.1's mpirun may crash as it tidies up after a rank's failure, which it has reported.
ranks() {
    local status=0 said
    said=$(mktemp -p .)
    "${MPIRUN[@]}" "${transport[@]}" -np "$@" 2>"$said" || status=$?
    cat "$said" >&2
    ((status != 128 + 11)) || status=$(sed -n 's/^ *Exit code: *//p' "$said")
    return "${status:-1}"
}

begin() {
    [[ $(command -v mpirun) && -x $BUILD/bin/lazylora-mpi ]] || skip "Open MPI is not installed"
    transport=("${SHARED_MEMORY[@]}")
    use_case small
    read -ra recipe < <(recipe_of_case)
    train=(lazylora train "${inputs[@]}" --adapter "$golden/adapter" --precision fp32
        --batch-tokens 4096 --threads 1 "${recipe[@]}")
}

begin_optimised() {
    use_optimised_build
    begin
}

matches_the_oracle() {
    trained_as_the_case "$1"
    holds "$1/metrics.jsonl" 'all(.tokens == 397 and .label_tokens == 332)'
}

# same_losses FILE FILE: but for rounding.
same_losses() {
    # shellcheck disable=SC2016  # jq's variables
    holds "$1" 'length > 0 and ([., $other] | transpose | all(.[0].step == .[1].step
        and .[0].label_tokens == .[1].label_tokens and (.[0].loss / .[1].loss - 1 | fabs) < 1e-5))' \
        --slurpfile other "$2"
}

# A run that is long enough to be interrupted, and in whole/ what it gives if it is not.
start_long_run() {
    train=(lazylora train "${inputs[@]}" --precision fp32 --threads 1 --batch-tokens 256 --steps 9
        --keep 9 --shares '1,1' --eval-data "$golden/data.jsonl" --allow-overlap --eval-every 4)
    ranks 2 "${train[@]}" --run whole
    ranks 2 "${train[@]}" --run run "$@" 2>long.err &
    launcher=$!
}

results() { jq -c '{step, loss, grad_norm, tokens, label_tokens}' "$1"/{metrics,eval}.jsonl; }

# stage_pid NAME FOLDER
stage_pid() { pgrep -fx "lazylora-$1 $PWD/$2"; }

reach_step() { eventually test -e "run/ranks/1/checkpoints/step-00000$1"; }

kill_rank_1() {
    kill -KILL "$(ps -o ppid= -p "$(stage_pid compute run/ranks/1)" | tr -d ' ')"
    if wait "$launcher"; then fail "mpirun did not notice"; fi
    [[ ! -e run/finished ]]
}

test_two_ranks_match_the_oracle_under_the_sanitizers() {
    begin
    ranks 2 "${train[@]}" --run run --json >result
    matches_the_oracle run
    same_adapter run run/ranks/1
    holds result 'length == 1'
    holds run/run.json '.[0].ranks.shares | length == 2 and (add - 1 | fabs) < 1e-9'
}

test_unequal_shares_over_tcp_with_held_out_rows() {
    begin_optimised
    transport=("${TCP[@]}")
    held_out=(--eval-data "$golden/data.jsonl" --allow-overlap --eval-every 2)
    ranks 2 "${train[@]}" --run run --shares 3,1 "${held_out[@]}"
    matches_the_oracle run
    grep -q backward run/ranks/1/logs/timeline.jsonl
    holds run/run.json '.[0].ranks | .shares == [0.75, 0.25]
        and .layouts[1].workspace_bytes < .layouts[0].workspace_bytes'
    "${train[@]}" --run alone "${held_out[@]}"
    same_losses run/eval.jsonl alone/eval.jsonl
}

test_a_rank_with_no_labelled_token() {
    begin_optimised
    ranks 3 "${train[@]}" --run run --shares 0,1,1
    matches_the_oracle run
    [[ ! -s run/logs/timeline.jsonl ]]
}

test_ranks_that_differ_are_refused() {
    begin_optimised
    plain=(lazylora train --run run --steps 1)
    differ() { refused 2 "$1" ranks 1 "${plain[@]}" "${inputs[@]}" : -np 1 "${plain[@]}" "${@:2}"; }
    head -n 5 "$golden/data.jsonl" >fewer.jsonl
    differ 'rank 1 has --lr at 0.5, not' "${inputs[@]}" --lr 0.5
    differ 'rank 1 has other data .*5 rows' --model "$golden/model" --data fewer.jsonl
    lazylora synth --out other
    differ 'rank 1 has another model' --model other --data "$golden/data.jsonl"
    differ 'rank 1 starts from another --adapter' "${inputs[@]}" --adapter "$golden/adapter"
    [[ ! -e run/run.json ]]
    refused 2 'for 2 ranks, not 1' "${train[@]}" --run run --shares 1,1
    refused 2 'such as 3,1' "${train[@]}" --run run --shares 1,-1
}

test_a_build_without_mpi_refuses_to_train_twice() {
    use_optimised_build
    use_case small
    mkdir bin
    cp "$BUILD/bin/lazylora" bin
    cp -r "$BUILD/share" .
    refused 2 'built without MPI' env OMPI_COMM_WORLD_SIZE=2 bin/lazylora train "${inputs[@]}" --run run
    refused 2 "only Open MPI" env PMI_SIZE=2 lazylora train "${inputs[@]}" --run run
    [[ ! -e run ]]
}

test_the_same_bits_after_a_kill_a_lost_step_or_a_lost_folder() {
    begin_optimised
    start_long_run
    reach_step 2
    kill_rank_1
    for copy in behind lost first_lost fewer; do cp -r run "$copy"; done
    rm -r behind/checkpoints/step-00000[2-9] lost/ranks
    find first_lost -mindepth 1 -maxdepth 1 ! -name ranks -exec rm -r {} +
    for run in run behind lost first_lost; do
        ranks 2 "${train[@]}" --run "$run" 2>"$run.err"
        same_adapter whole "$run"
        diff <(results whole) <(results "$run")
    done
    grep -q 'rank 0 was at step 1, and has taken step .* from rank 1' behind.err

    lazylora resume fewer
    same_losses fewer/metrics.jsonl whole/metrics.jsonl
    ranks 2 lazylora resume fewer 2>&1 | grep 'nothing to do'
}

test_supervised_ranks_start_again_together() {
    begin_optimised
    start_long_run --supervise
    reach_step 1
    kill -KILL "$(stage_pid optim run/ranks/1)"
    wait "$launcher" || fail "$(cat long.err)"
    same_adapter whole run
    grep -q 'rank 1 has started its stages again' run/logs/failures.log
}

test_ranks_with_folders_of_their_own() {
    begin_optimised
    mkdir first second
    train+=(--run run)
    ranks 1 --wdir first "${train[@]}" : -np 1 --wdir second "${train[@]}"
    matches_the_oracle first/run
    same_adapter first/run second/run/ranks/1
    [[ ! -e first/run/ranks && ! -e second/run/run.json ]]
}

test_variants_above_cached_layers_and_then_another_machine() {
    begin_optimised
    train=(lazylora train "${inputs[@]}" --precision fp32 --steps 3 --layers 4-5 --threads 1
        --variant slow:lr=1e-4 --variant 'fast:lr=1e-3,rank=2')
    "${train[@]}" --run alone
    cp -r alone run
    rm -r run/finished run/checkpoints/step-00000[23]
    ranks 2 "${train[@]}" --run run
    for variant in variants/{slow,fast}; do
        same_losses "run/$variant/metrics.jsonl" "alone/$variant/metrics.jsonl"
        same_losses "run/ranks/1/$variant/metrics.jsonl" "alone/$variant/metrics.jsonl"
        same_adapter "run/$variant" "run/ranks/1/$variant"
    done
}

test_a_slow_disk_gets_a_smaller_share() {
    begin_optimised
    lazylora synth --out model --experts 64
    head -n 40 "$DEMO/train.jsonl" >data.jsonl
    train=(lazylora train --model model --data data.jsonl --steps 1 --threads 1 --run run)
    memory=$(least_memory ranks 2 "${train[@]}" --batch-tokens 256 | head -n 1)
    train+=(--batch-tokens 256 --memory "$memory")
    ranks 1 "${train[@]}" : -np 1 "${train[@]}" --max-read-rate 2M
    holds run/run.json '.[0].ranks.shares[0] > 0.8'
}

test_only_a_binding_that_was_asked_for_stays() {
    begin_optimised
    (($(nproc) > 1)) || skip "there is only one core"
    train=(lazylora train "${inputs[@]}" --steps 1 --threads 2)
    launch=("${MPIRUN[@]/--oversubscribe/--nooversubscribe}" "${transport[@]}" -np 2)
    "${launch[@]}" --use-hwthread-cpus "${train[@]}" --run free 2>free.err
    "${launch[@]}" --use-hwthread-cpus --bind-to hwthread "${train[@]}" --run bound 2>bound.err
    grep -q 'bound to 1 core but has 2 threads' bound.err
    same "$(grep -c 'bound to' free.err)" 0
}

test_ranks_measure_and_take_back_a_step_together() {
    begin_optimised
    train=(lazylora train --model "$DEMO/model" --data "$DEMO/train.jsonl" --eval-data "$DEMO/heldout.jsonl"
        --optimizer orthogonal --lr 1 --steps 5 --keep 5 --batch-tokens 512 --precision fp32 --threads 1)
    "${train[@]}" --run alone
    ranks 2 "${train[@]}" --shares 1,1 --run whole
    same_adapter whole whole/ranks/1
    # shellcheck disable=SC2016  # jq's variables
    holds whole/metrics.jsonl 'first.revisions == 2 and ([., $alone] | transpose
        | all(.[0].loss / .[1].loss - 1 | fabs < 1e-3))' --slurpfile alone alone/metrics.jsonl
    local step
    for step in 1 2 3; do
        ranks 2 "${train[@]}" --shares 1,1 --run run 2>long.err &
        launcher=$!
        reach_step "$step"
        kill_rank_1
    done
    ranks 2 "${train[@]}" --shares 1,1 --run run
    same_adapter run whole
    same "$(results run)" "$(results whole)"
}

test_ranks_agree_on_patience_on_an_extension_and_on_each_files_loss() {
    begin_optimised
    head -n 4 "$DEMO/train.jsonl" >rows.jsonl
    head -n 3 "$DEMO/heldout.jsonl" >a.jsonl
    tail -n 2 "$DEMO/heldout.jsonl" >b.jsonl
    ranks 2 lazylora train --model "$DEMO/model" --data rows.jsonl --eval-data a.jsonl b.jsonl --lr 0.03 \
        --steps 30 --warmup 2 --eval-every 1 --patience 1 --precision fp32 --threads 1 --shares 1,1 --run run --json >summary
    holds summary 'first | .ended_early and .steps == .best_step + 1'
    lazylora eval --run run --precision fp32 >>summary
    holds summary '[first.held_out_files[].after, .[1:][].adapter.loss] | (.[0] / .[2] - 1 | fabs) + (.[1] / .[3] - 1 | fabs) < 1e-6'
    ranks 2 lazylora resume run --steps 1000 --patience 0 &
    eventually grep -q '"step": 12,' run/metrics.jsonl
    lazylora stop run --wait
    wait $! || true
    same_adapter run run/ranks/1
    lazylora status run --json | jq -e '.state == "stopped" and .steps_done < .steps and .steps == 1000'
}

run_tests
