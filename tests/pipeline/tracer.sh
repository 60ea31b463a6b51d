#!/usr/bin/env bash
# trace, tap, status, report and --notify, on jobs that really run.
# shellcheck source=../harness.sh
source "$(dirname "$0")/../harness.sh"

SMALL=(--model "$CASES/small/model" --data "$CASES/small/data.jsonl" --threads 1)

train() { lazylora train "${SMALL[@]}" --batch-tokens 256 "$@"; }

status_is() { [[ $(lazylora status "$1" --json 2>/dev/null | jq -r .state) == "$2" ]]; }

has_steps() { [[ -s $1/metrics.jsonl ]] && (($(wc -l <"$1/metrics.jsonl") >= $2)); }

tracer_of() { jq .pid "$1/status.json"; }

# Whatever a test leaves running ends with it.
end_jobs_on_exit() { trap 'kill -KILL $(jobs -p) 2>/dev/null || true' EXIT; }

# start_held RUN FLAG...: a run in the background, stopped after its first step until `release`.
start_held() {
    end_jobs_on_exit
    lazylora train "${SMALL[@]}" --batch-tokens 256 --run "$@" &
    job=$!
    eventually has_steps "$1" 1
    compute=$(pgrep -P "$(pgrep -P "$job" -f ^lazylora-supervise)" -f lazylora-compute)
    kill -STOP "$compute"
}
release() { kill -CONT "$compute"; }

is_connected() { [[ -n $(find "/proc/$1/fd" -lname 'socket:*' ! -name '[012]') ]]; }

test_another_job_does_not_take_a_live_trace_for_abandoned() {
    end_jobs_on_exit
    lazylora trace "${SMALL[@]}" --scratch fast --max-read-rate 1K --out traces &
    eventually test -e traces/sockets
    lazylora plan "${SMALL[@]}" --scratch fast
    same "$(find fast -name run.json | wc -l)" 2 # of the job, and of its kept work
}

test_status_follows_a_trace() {
    use_optimised_build
    end_jobs_on_exit
    local trace=(lazylora trace "${SMALL[@]}" --scratch fast --out traces)
    "${trace[@]}" --max-read-rate 1K &
    job=$!
    eventually status_is traces alive
    lazylora status traces | grep -E '^sweep +[01] of 1'
    kill -KILL $job
    eventually status_is traces dead
    "${trace[@]}" --reader 'lazylora-mock-reader --delay 0.03' --read-depth 1 &
    eventually status_is traces alive
    lazylora status traces --watch --interval 0.05 --json >looks
    jq -es 'map(.state) == [(.[1:][] | "alive"), "ended"] and any(.phase == "forward" and .fraction > 0)
        and .[-1].traces == 1' looks
}

test_traces_match_the_oracle() {
    for case in "$CASES"/*; do
        out=$(basename "$case")
        lazylora trace --model "$case/model" --adapter "$case/adapter" --data "$case/data.jsonl" \
            --precision fp32 --each-row --out "$out"
        mapfile -t traces < <(seq -f "$out/data-%g" "$(wc -l <"$case/data.jsonl")")
        trace_against "$case/expected.safetensors" "${traces[@]}"
        same "$(jq -c .ids "$out/data-2/trace.json")" "$(sed -n 2p "$case/data.jsonl" | jq -c .input_ids)"
    done
    refused 1 differs trace_against "$CASES/small/expected.safetensors" small/data-{2,1,3,4,5,6}
    same "$(cd small && echo *)" "$(echo data-{1..6})"
}

test_several_sweeps_give_the_same_traces() {
    longest=$(jq -s 'map(.input_ids | length) | max' "$CASES/small/data.jsonl")
    lazylora trace "${SMALL[@]}" --adapter "$CASES/small/adapter" --precision fp32 \
        --batch-tokens "$longest" --out out
    trace_against "$CASES/small/expected.safetensors" out
    same "$(jq -c '[.ids, .sequence_lengths]' out/trace.json)" \
        "$(jq -sc 'map(.input_ids) | [add, map(length)]' "$CASES/small/data.jsonl")"
    lazylora trace "${SMALL[@]}" --adapter "$CASES/small/adapter" --precision fp32 --out at-once
    cmp {out,at-once}/tokens.safetensors
    jq -e --slurpfile case "$CASES/small/case.json" '.loss / $case[0].steps[0].loss - 1 | fabs < 1e-5' out/trace.json
    lazylora trace "${SMALL[@]}" --batch-tokens "$longest" --each-row --out rows
    same "$(jq .sweep_tokens rows/*/trace.json | sort -n | tail -n 1)" "$longest"
}

test_a_long_text_is_traced_whole_and_a_long_row_is_not_cut() {
    use_optimised_build
    local trace=(lazylora trace --model "$DEMO/model")
    jq -r .output "$DEMO/heldout.jsonl" >long.txt
    "${trace[@]}" --data long.txt --max-length 100 --batch-tokens 300 --out windows
    same "$(jq -j '.spellings as $spelled | .ids[] | $spelled["\(.)"] | select(. != "[BOS]")' windows/trace.json)" "$(<long.txt)"
    jq -e '.sequence_lengths | length > 6 and (.[:-1] | unique) == [100]' windows/trace.json
    "${trace[@]}" --data long.txt --max-length 100 --max-tokens 250 --out start
    same "$(jq -c .sequence_lengths start/trace.json)" '[100,100,50]'
    jq -nc '{input_ids: [range(2100) % 7]}' >row.jsonl
    same "$(jq .n_tokens "$("${trace[@]}" --data row.jsonl --out row)/trace.json")" 2100
}

test_rows_are_grouped_by_a_column() {
    use_optimised_build
    local trace=(lazylora trace --model "$DEMO/model" --batch-tokens 16)
    printf '%s\n' '{"text": "The lamp was lit.", "Label": 1}' '{"text": "A dark night.", "label": "../up"}' \
        '{"text": "No label."}' '{"text": "Case.", "label": "Sockets"}' >a.jsonl
    printf '%s\n' 'label,text' '1,The tide went out.' >b.csv
    same "$("${trace[@]}" --data a.jsonl b.csv --group-by label --out groups --json | jq .traces)" 4
    same "$(cd groups && LC_ALL=C && echo *)" '(none) 1 Sockets.4 _._up'
    same "$(jq -c '[.group_by, .group]' groups/_._up/trace.json)" '["label","../up"]'
    printf '%s\n' '{"text": "The lamp was lit."}' '{"text": "The tide went out."}' >ones.jsonl
    "${trace[@]}" --data ones.jsonl --out ones
    cmp {ones,groups/1}/trace.bin
    cmp {ones,groups/1}/tokens.safetensors
    refused 2 "ones.jsonl has no row with a value for 'label'" "${trace[@]}" --data a.jsonl ones.jsonl --group-by label --out x
    jq -nc 'range(300) | {text: "a", id: .}' >many.jsonl
    refused 2 "line 257: 'id' has over 256 values" "${trace[@]}" --data many.jsonl --group-by id --out x
    refused 2 'give one' "${trace[@]}" --data a.jsonl --group-by label --each-row --out x
    [[ ! -e x ]]
}

test_a_tap_marks_held_out_rows() {
    use_optimised_build
    echo '{"input_ids": [1, 2, 3, 4, 5], "labels": [-100, -100, 3, 4, 5]}' >held.jsonl
    start_held run --steps 8 --eval-data held.jsonl --eval-every 1 --no-sharing
    lazylora tap run --kind sweep,routing --layer 2 >events &
    tap=$!
    eventually is_connected $tap
    release
    wait $tap
    wait "$job"
    jq -es '.[(map(.kind) | index("sweep")):] | map(select(.step == 8))
        | (.[0] | .trained_sequences > 0 and .held_out == [(range(.trained_sequences) | false), true]
            and .labelled[-5:] == [false, false, true, true, true])
        and (.[0].token_ids | length) as $tokens
        | [.[1:][].held_out[]] == [range($tokens) | . >= $tokens - 5]' events
}

test_traces_are_named_after_their_texts() {
    mkdir a b
    printf 'It was a dark night.' | tee a/one.txt b/one.txt >two.txt
    lazylora trace --model "$DEMO/model" --data two.txt --tag mine --out single
    same "$(jq -c '[.tag, .text]' single/trace.json)" '["mine","It was a dark night."]'
    lazylora trace --model "$DEMO/model" --data a/one.txt b/one.txt two.txt --out several
    same "$(cd several && echo *)" 'one.1 one.2 two'
    cmp single/trace.bin several/two/trace.bin
    same "$(lazylora analyze single several/two --json | jq '[.shift[].tokens_changed] | add')" 0
}

test_new_traces_never_hide_among_earlier_ones() {
    use_optimised_build
    echo 'It was a dark night.' | tee a.txt b.txt >c.txt
    trace=(lazylora trace --model "$DEMO/model")
    for _ in 1 2; do
        same "$("${trace[@]}" --data a.txt --out single)" "$PWD/single"
        same "$("${trace[@]}" --data a.txt b.txt --out several --json | jq .traces)" 2
    done
    refused 2 'already holds a trace' "${trace[@]}" --data a.txt b.txt --out single
    refused 2 'already holds a folder of traces' "${trace[@]}" --data a.txt --out several
    "${trace[@]}" --data a.txt c.txt --out several
    same "$(cd several && echo *)" 'a b c'
    refused 2 'not a report that lazylora wrote' lazylora report single --out a.txt
    refused 2 'one of the inputs' lazylora gradcheck --model "$DEMO/model" --data a.txt --out a.txt
    mkdir summed && touch summed/SHA256SUMS
    refused 2 'files with a SHA256SUMS' "${trace[@]}" --data a.txt --out summed
    cp -r "$ROOT/tests/samples/run-v1" run
    refused 2 'holds a run' "${trace[@]}" --data a.txt --out run
    refused 2 'belongs to a run' lazylora generate --model "$DEMO/model" --prompt a --log run/metrics.jsonl
    refused 2 "cannot be '-'" "${trace[@]}" --data a.txt --out -
}

test_a_killed_run_has_the_traces_of_an_undisturbed_one() {
    train --steps 6 --trace --run calm
    start_held killed --steps 6 --trace
    status_is killed alive || fail "a live run is not called alive"
    kill -KILL "$(tracer_of killed)"
    wait "$job" && fail "the run outlived its tracer"
    status_is killed dead || fail "a dead run is not called dead"
    lazylora resume killed
    for step in calm/traces/step-00000{1..6}; do cmp "$step/trace.bin" "killed/${step#*/}/trace.bin"; done
    same "$(jq -s -c 'map(.step)' killed/metrics.jsonl)" '[1,2,3,4,5,6]'
    same "$(jq .n_tokens killed/traces/*/trace.json)" "$(jq .tokens killed/metrics.jsonl)"
}

test_a_tap_prints_what_it_is_asked_for() {
    start_held run --steps 8
    lazylora tap run --kind routing,step --layer 2-3 >events &
    tap=$!
    eventually is_connected $tap
    release
    wait $tap
    wait "$job"
    same "$(jq -sc 'map(select(.kind != "missed") | [.kind, .layer]) | unique' events)" \
        '[["routing",2],["routing",3],["step",null]]'
    same "$(jq -s 'map(select(.kind == "step"))[-1].loss' events)" "$(jq -s '.[-1].loss' run/metrics.jsonl)"
    refused 2 'nothing is running' lazylora tap run --wait 0
    refused 2 "no kind of event 'routes'" lazylora tap run --kind routes
    refused 2 'ranges' lazylora tap run --layer 3-
}

test_bad_taps_change_nothing_and_learn_what_they_missed() {
    use_optimised_build
    train --steps 30 --run calm
    start_held run --steps 30
    lazylora tap run --kind routing,step >stalled &
    stalled=$!
    lazylora tap run >killed &
    killed=$!
    eventually is_connected $stalled
    eventually is_connected $killed
    steps_to_come=$((30 - $(wc -l <run/metrics.jsonl)))
    kill -STOP $stalled
    release
    eventually test -s killed
    kill -KILL $killed
    wait "$job"
    cmp {calm,run}/adapter/adapter_model.safetensors
    kill -CONT $stalled
    wait $stalled
    missed=$(jq -s 'map(select(.topic == "step/").missed) | add // 0' stalled)
    ((missed > 0)) || fail "the stalled tap missed nothing"
    same "$(($(jq -s 'map(select(.kind == "step")) | length' stalled) + missed))" $steps_to_come
}

test_a_tap_ends_when_its_job_dies() {
    start_held run --steps 50
    lazylora tap run 2>said &
    tap=$!
    eventually is_connected $tap
    kill -KILL "$job"
    wait $tap && fail "the tap took a death for an end"
    grep -q 'stopped before its end' said
}

test_the_python_subscriber() {
    /usr/bin/python3 -c 'import zmq, google.protobuf' || skip "pyzmq or protobuf is absent"
    protoc -I"$ROOT/proto" --python_out=. "$ROOT/proto/events.proto"
    start_held run --steps 1000
    PYTHONPATH=. /usr/bin/python3 "$ROOT/docs/subscriber.py" run >heard &
    subscriber=$!
    release
    eventually grep -Eq '^step [0-9]+ layer 3: expert [0-9]+, [0-9]+ tokens$' heard
    kill "$job"
    wait $subscriber
}

test_a_finished_run_is_summed_up_notified_and_reported() {
    # shellcheck disable=SC2016
    train --steps 3 --eval-data "$CASES/small/data.jsonl" --allow-overlap --json --run '$(my run)' \
        --notify 'echo "$LAZYLORA_EVENT: $LAZYLORA_MESSAGE" >>"$LAZYLORA_RUN/heard"' >summary
    cd ./\$*
    same "$(jq -c '[.steps, .held_out_before, .held_out_after]' ../summary)" \
        "$(jq -sc '[3, .[].loss]' eval.jsonl)"
    same "$(jq -r 'keys_unsorted | join(" ")' metrics.jsonl | uniq)" "$(echo step loss grad_norm lr \
        tokens label_tokens {,forward_,backward_}seconds bytes_read read_retries \
        scratch_bytes_written {disk,compute}_busy peak_memory_bytes time)"
    eventually grep -q '^finished: 3 steps' heard
    eventually grep -q '^step: step 2/3, loss' heard
    lazylora status . --watch | grep -Eq '^state +finished'
    sed -n 's|^<script id="data"[^>]*>\(.*\)</script>$|\1|p' "$(lazylora report .)" >data.json
    same "$(jq -c '.runs[0] | [.timeline[0].step, (.variants[0] | .metrics.step, [.gradients[].step],
        [.evaluations[].step])]' data.json)" '[3,[1,2,3],[1,2,3],[0,3]]'
}

test_a_notify_command_that_hangs_holds_nothing_up() {
    # shellcheck disable=SC2016
    train --steps 2 --run run --notify 'while [ -e "$LAZYLORA_RUN" ]; do sleep 0.2; done'
    flock -n run/lock true
}

test_a_trace_is_replaced_only_by_its_like() {
    use_optimised_build
    local trace=(lazylora trace --model "$CASES/small/model") adapter=(--adapter "$CASES/small/adapter")
    echo '{"input_ids": [1, 2, 3]}' | tee a.jsonl b.jsonl c.jsonl >d.jsonl
    echo '{"input_ids": [1, 2, 4]}' >other.jsonl
    "${trace[@]}" --data a.jsonl --out base
    "${trace[@]}" --data a.jsonl b.jsonl "${adapter[@]}" --out adapted
    mkdir foreign && echo '{"traceEvents": []}' >foreign/trace.json
    find base adapted foreign -type f | sort | xargs cksum >before
    refused 2 'a trace of the base model' "${trace[@]}" --data a.jsonl "${adapter[@]}" --out base
    refused 2 'a trace of another text' "${trace[@]}" --data other.jsonl --out base
    refused 2 'a trace of another model' lazylora trace --model "$CASES/odd/model" --data a.jsonl --out base
    refused 2 'a trace of another adapter' "${trace[@]}" --data c.jsonl d.jsonl --out adapted
    refused 2 'a trace of another adapter' "${trace[@]}" --data a.jsonl b.jsonl --out adapted \
        --adapter "$CASES/small/trained"
    refused 2 foreign "${trace[@]}" --data a.jsonl --out foreign
    find base adapted foreign -type f | sort | xargs cksum | cmp - before
}

test_a_restarted_run_has_no_trace_of_an_earlier_try() {
    use_optimised_build
    train --steps 4 --trace --keep 4 --run run
    rm -r run/finished run/checkpoints/step-00000[34]
    cp -r run/traces/step-000004 run/traces/step-000009
    train --steps 4 --keep 4 --run run
    same "$(cd run/traces && echo *)" 'step-000001 step-000002'
}

data_of_page() { sed -n 's|^<script id="data"[^>]*>\(.*\)</script>$|\1|p' "$1"; }

test_a_run_that_got_worse_says_so() {
    use_optimised_build
    local held_out=(--eval-data "$CASES/small/data.jsonl" --allow-overlap --eval-every 1)
    train --steps 3 --lr 0.003 "${held_out[@]}" --run good --json >summary
    same "$(jq -c '[.worse_than_start, .worse_than_best, .best_step, .setback]' summary)" '[false,false,3,null]'
    same "$(lazylora status good --json | jq -c '[.step, .steps]')" '[3,3]'

    jq -c 'if .step == 2 then .loss = 0.5 else . end' good/eval.jsonl >edited && mv edited good/eval.jsonl
    lazylora status good | grep 'worse than at its best, step 2 with 0.5000'
    same "$(lazylora status good --json | jq -c '.variants[0] | [.worse_than_start, .worse_than_best]')" \
        '[false,true]'
    data_of_page "$(lazylora report good)" | jq -r '.runs[0].variants[0].setback' | grep 'step 2'

    head -n 1 "$CASES/small/data.jsonl" >one.jsonl
    local on_one=(lazylora train --model "$CASES/small/model" --data one.jsonl)
    "${on_one[@]}" --steps 15 --lr 0.01 --run learnt # a wild step may do no harm to random weights
    local wild=("${on_one[@]}" --adapter learnt/adapter --steps 3 --warmup 0 --lr 3)
    "${wild[@]}" --eval-data one.jsonl --allow-overlap --run measured | grep 'worse than it began'
    "${wild[@]}" --run unmeasured | grep 'worse than it began: the training loss'
}

test_a_report_has_no_local_path() {
    use_optimised_build
    train --steps 1 --trace --run 'my place/run'
    echo "cannot read $PWD/my place/run/data/0.tokens" >'my place/run/logs/failure.txt'
    data_of_page "$(lazylora report "$PWD/my place/run")" >data.json
    same "$(grep -cF -e "$PWD" -e "$ROOT" -e place data.json)" 0
    same "$(jq -r '.runs[0].failure' data.json)" 'cannot read 0.tokens'
}

test_a_model_without_experts_is_trained_and_reported_but_not_traced() {
    local model=$ROOT/tests/families/llama
    local inputs=(--model "$model/model" --data "$model/data.jsonl" --threads 1)
    refused 2 'has no experts' lazylora trace "${inputs[@]}" --out traces
    refused 2 'has no experts.*leave out --trace' lazylora train "${inputs[@]}" --trace --run run
    [[ ! -e traces && ! -e run ]]
    lazylora train "${inputs[@]}" --steps 2 --run run
    lazylora status run | grep '2 steps'
    lazylora evidence run --out bundle
    same "$(data_of_page "$(lazylora report run)" | jq -c '[.study, .runs[0].variants[0].metrics.step]')" '[null,[1,2]]'
}

test_experts_from_layer_0_are_traced_at_their_own_sizes() {
    local model=$ROOT/tests/families/granitemoe
    lazylora trace --model "$model/model" --adapter "$model/adapter" --data "$model/data.jsonl" \
        --precision fp32 --out traces
    lazylora analyze traces --json >study.json
    # shellcheck disable=SC2016  # jq's variables
    jq -e --slurpfile config "$model/model/config.json" '$config[0] as $c 
        | .experts == $c.num_local_experts and .top_k == $c.num_experts_per_tok
        and [.layers[].layer] == [range($c.num_hidden_layers)]' study.json
    local header expert_bytes
    header=$(($(od -An -N8 -tu8 "$model"/model/model.safetensors)))
    expert_bytes=$(head -c $((8 + header)) "$model"/model/model.safetensors | tail -c +9 | jq '[to_entries[]
        | select(.key | test("layers.0.*put_linear")).value | (.data_offsets[1] - .data_offsets[0]) / .shape[0]] | add')
    same "$(jq .expert_bytes traces/trace.json)" "$expert_bytes"
}

run_tests
