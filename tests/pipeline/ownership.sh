#!/usr/bin/env bash
# A command deletes or replaces only what lazylora made, and a refused one leaves no trace.
source "$(dirname "$0")/../harness.sh"
source "$(dirname "$0")/../checkpoints.sh"
source "$(dirname "$0")/../faults.sh"
source "$(dirname "$0")/../jobs.sh"

use_case odd

# state FOLDER: every name in it, with its kind, and the contents of each file.
state() {
    find "$1" -printf '%y %p %l\n' -type f -exec cksum {} + | sort
}

# untouched FOLDER STATUS PATTERN COMMAND...: it is refused, and the folder is as it was.
untouched() {
    local before
    before=$(state "$1")
    refused "${@:2}"
    diff <(echo "$before") <(state "$1")
}

test_a_path_through_a_missing_folder_is_judged_by_where_it_leads() {
    mkdir -p home/runs/earlier home/deep/er
    echo 'a month of work' >home/runs/earlier/notes
    copy_model home/model odd
    cp "$golden/data.jsonl" home/rows.jsonl
    ln -s deep/er home/link
    local way own=(--model home/model --data home/rows.jsonl)
    for way in home/new/.. home/new/./newer/../.. home/link/../.. home/new/../link/../..; do
        refused 2 absent.jsonl lazylora train --model home/model --data absent.jsonl --run "$way/runs"
        same "$(cat home/runs/earlier/notes)" 'a month of work'
        untouched home 2 "model's folder" lazylora train "${own[@]}" --run "$way/model"
        untouched home 2 'synth did not write' lazylora synth --out "$way/model"
        untouched home 2 'rows.jsonl' lazylora dump "${own[@]}" --out "$way/rows.jsonl"
    done
}

train() { lazylora train "${inputs[@]}" --threads 1 --steps 2 --run "$@"; }

# mine PATH...: files of the user's.
mine() {
    local path
    for path; do mkdir -p "$(dirname "$path")" && echo "my $path" >"$path"; done
}

# stop_in_a_step RUN FLAG...: kills it with layers finished in its scratch.
stop_in_a_step() {
    refused 1 'compute stage was killed' env LD_PRELOAD="$BUILD/tools/faulty_writes" FAULT_KIND=kill \
        FAULT_FILES='*/mark.0' FAULT_AFTER=6 lazylora train "${inputs[@]}" --threads 1 --steps 2 --run "$@"
}

# Apart from the one at whose end it was killed.
repeats_no_layer() {
    holds "$1/logs/timeline.jsonl" 'length - (unique_by([.step, .phase, .layer]) | length) <= 1'
}

test_a_refused_job_leaves_no_trace() {
    mine home/project/notes
    local bad=(--model "$golden/model" --data absent.jsonl)
    untouched home 2 absent lazylora train "${bad[@]}" --run home/project
    untouched home 2 absent lazylora train "${bad[@]}" --run home/a/b/c --scratch home/d/e
    untouched home 2 absent lazylora eval "${bad[@]}" --scratch home/d/e
    untouched home 2 absent lazylora split "${bad[@]}" --out home/d/e
    untouched home 2 'least that would do' train home/a/b --memory 1M
    untouched home 2 'reader stage' lazylora trace "${inputs[@]}" --out home/a/b --reader no-such-reader
    untouched home 2 'reader stage' lazylora generate --model "$golden/model" --prompt-ids 1 \
        --log home/a/log --reader no-such-reader
}

test_a_new_run_takes_no_name_that_is_the_users() {
    use_optimised_build
    local name
    for name in draft/notes draft/data/rows scratch/notes metrics.jsonl logs/failure.txt status.json \
        status.json.partial cache/notes data/0.tokens routing.spool sockets finished; do
        rm -rf home && mine "home/$name" && touch home/lock # as 0.1.0 left it after a typo
        untouched home 2 "holds '${name%%/*}'" train home
    done
}

test_a_run_shares_its_folder_with_the_users_files() {
    mine home/notes home/run.json.partial
    local before
    before=$(cksum home/*)
    train home
    same "$(cksum home/notes home/run.json.partial)" "$before"
    mine home/scratch/notes
    lazylora resume home
    same "$(cat home/scratch/notes)" 'my home/scratch/notes'
    mine home/draft/chapter
    untouched home 2 'draft is where the run is prepared' lazylora resume home
}

test_a_start_that_was_killed_is_no_obstacle() {
    use_optimised_build
    local files
    for files in '*/run/draft/#*' '*/run/data'; do
        rm -rf run
        refused 1 'was killed' env LD_PRELOAD="$BUILD/tools/faulty_writes" FAULT_KIND=kill \
            FAULT_FILES="$files" FAULT_AFTER=0 lazylora train "${inputs[@]}" --run run
        train run
    done
}

test_a_file_is_replaced_only_by_its_own_kind() {
    use_optimised_build
    cp -r --no-preserve=mode "$ROOT"/tests/samples/{dump-v1.safetensors,trace-v1} .
    local -A writes=(
        [dump]="dump ${inputs[*]} --out" [page]='report trace-v1 --out'
        [log]="generate --model $golden/model --prompt-ids 1,2 --max-tokens 2 --log"
        [table]="gradcheck --model $golden/model --layers 0 --out"
        [rows]="gradcheck --model $golden/model --layers 0 --json --out")
    local kind other command
    mine home/mine.html home/{dump,page}.partial
    cp dump-v1.safetensors home/dump
    for kind in "${!writes[@]}"; do
        read -ra command <<<"${writes[$kind]}"
        lazylora "${command[@]}" "home/$kind"
        ln -s "$kind" "home/$kind.link"
        lazylora "${command[@]}" "home/$kind.link"
        [[ -L home/$kind.link ]]
    done
    for kind in dump page log table; do
        read -ra command <<<"${writes[$kind]}"
        for other in mine.html dump page log table; do
            [[ $other == "$kind" ]] ||
                untouched home 2 'that lazylora wrote' lazylora "${command[@]}" "home/$other"
        done
        [[ $kind != @(log|table) ]] || { echo 'my remark' >>"home/$kind" &&
            untouched home 2 'that lazylora wrote' lazylora "${command[@]}" "home/$kind"; }
    done
    same "$(cat home/*.partial)" $'my home/dump.partial\nmy home/page.partial'
    lazylora generate --model "$golden/model" --prompt-ids 1 --max-tokens 1 --log /dev/null
}

test_trace_trunk_and_synth_keep_the_users_files() {
    use_optimised_build
    local name
    mine traces/lock
    lazylora trace "${inputs[@]}" --out traces
    same "$(cat traces/lock)" 'my traces/lock'
    for name in sockets trace.bin trace.json; do
        mine "$name/$name"
        untouched "$name" 2 "$name" lazylora trace "${inputs[@]}" --out "$name"
    done
    for name in trunk.safetensors{,.partial}; do
        mine "$name/$name"
        untouched "$name" 2 'not a trunk' lazylora trunk --model "$golden/model" --out "$name"
    done
    lazylora synth --out model --layers 1 --vocab 300
    mine model/model-notes.safetensors.txt
    lazylora synth --out model --layers 1 --vocab 400
    [[ -e model/model-notes.safetensors.txt ]]
    cp "$DEMO/model/tiktoken.model" model
    untouched model 2 'synth did not write' lazylora synth --out model
}

test_what_only_looks_abandoned_stays() {
    mine fast/lazylora-job.{notes.txt,99999999.plan/notes}
    mkdir fast/lazylora-job.99999999.0123456789abcdef
    lazylora plan "${inputs[@]}" --scratch fast
    same "$(echo fast/*)" 'fast/lazylora-job.99999999.plan fast/lazylora-job.notes.txt'
}

is_empty() { [[ -z $(ls -A "$1") ]]; }

test_a_kill_leaves_no_litter() {
    use_optimised_build
    mkdir home
    cp -r --no-preserve=mode "$ROOT"/tests/samples/{run-v1-mid-step,trace-v1} .
    local line command
    for line in "dump ${inputs[*]}" 'report trace-v1' 'evidence run-v1-mid-step' \
        "split --model $DEMO/model --data $DEMO/heldout.jsonl" \
        "export --model $golden/model --adapter $golden/adapter --format peft"; do
        read -ra command <<<"$line"
        LD_PRELOAD=$BUILD/tools/faulty_writes FAULT_KIND=kill FAULT_FILES="$PWD/home/*" FAULT_AFTER=0 \
            FAULT_WITNESS=struck lazylora "${command[@]}" --out home/out || true
        rm struck
        eventually is_empty home
    done
}

test_train_without_its_earlier_keep_prunes_nothing() {
    use_optimised_build
    local flags=("${inputs[@]}" --steps 12 --run run)
    refused 1 'was killed' env LD_PRELOAD="$BUILD/tools/faulty_writes" FAULT_KIND=kill FAULT_AFTER=0 \
        FAULT_FILES='*/step-000009*' lazylora train "${flags[@]}" --keep 100 --save-every 2
    lazylora train "${flags[@]}"
    same "$(cd run/checkpoints && echo step-0000{02,04,06,08,10,12}*)" "$(echo step-0000{02,04,06,08,10,12})"
    [[ ! -e run/checkpoints/step-000009 ]]
}

test_a_copy_of_a_run_has_its_own_scratch() {
    use_optimised_build
    stop_in_a_step run --scratch fast
    local before
    before=$(state fast)
    cp -r run copy
    lazylora resume copy
    same "$(state fast)" "$before"
    mv run moved
    lazylora resume moved
    repeats_no_layer moved
    same_adapter copy moved
    is_empty fast
}

test_scratch_goes_along_to_a_new_place() {
    use_optimised_build
    stop_in_a_step inside
    lazylora resume inside --scratch new
    stop_in_a_step outside --scratch old
    lazylora resume outside --scratch new
    stop_in_a_step back --scratch old
    train back
    for run in inside outside back; do repeats_no_layer "$run"; done
    is_empty old
    is_empty new
    [[ ! -e inside/scratch && ! -e back/scratch ]]
}

test_scratch_on_another_disk_costs_only_the_step_under_way() {
    use_optimised_build
    unshare -rm true || skip "a small disk cannot be mounted here"
    stop_in_a_step moved --scratch old
    stop_in_a_step stays
    # shellcheck disable=SC2016  # the inner shell sees the disk
    on_small_disk 20M sh -c 'lazylora resume moved --scratch disk && test -z "$(ls -A disk)"'
    lazylora resume stays
    same_adapter moved stays
    holds moved/metrics.jsonl 'map(.step) == [1, 2]'
    is_empty old
}

test_the_scratch_of_a_released_run_is_found() {
    cp -r --no-preserve=mode "$ROOT/tests/samples/run-v1-mid-step" run
    local scratch
    scratch=$PWD/fast/lazylora-run.$(jq -r .id run/run.json)
    mkdir fast && mv run/scratch "$scratch"
    edit_json run/run.json ".scratch = \"$scratch\" | .settings.scratch = \"$PWD/fast\""
    lazylora resume run --model "$golden/model"
    repeats_no_layer run
    is_empty fast
}

test_the_released_pipeline_script_works() {
    use_optimised_build
    local script=(bash "$ROOT/tests/released/pipeline.sh" run --model "$golden/model" --steps 2)
    refused 2 absent "${script[@]}" --data absent.jsonl
    "${script[@]}" --data "$golden/data.jsonl"
    holds run/metrics.jsonl 'length == 2'
}

run_tests
