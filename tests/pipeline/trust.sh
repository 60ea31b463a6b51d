#!/usr/bin/env bash
# A run's folder from someone else runs nothing and harms nothing, and a changed run.json is noticed.
# shellcheck disable=SC2016  # the dollars are for another shell
source "$(dirname "$0")/../harness.sh"
source "$(dirname "$0")/../checkpoints.sh"
source "$(dirname "$0")/../jobs.sh"

use_case odd

# start RUN FLAG...: a run that resume will start the stages of. Its --reader leaves the file `ran`.
start() {
    printf '%s\n' "touch ${PWD@Q}/ran" 'exec lazylora-reader "$@"' >reader.sh
    lazylora train "${inputs[@]}" --steps 1 --run "$@" --reader "sh ${PWD@Q}/reader.sh"
    rm ran "$1/finished"
}

# received FILTER: the sample of 0.1.0 in ./run, with its run.json changed.
received() {
    rm -rf run && cp -r --no-preserve=mode "$ROOT/tests/samples/run-v1" run
    edit_json run/run.json "$1"
}

resume() { lazylora resume run --model "$golden/model"; }

test_ones_own_run_keeps_its_commands_wherever_it_goes() {
    start run
    cp -r run copy
    lazylora resume copy
    rm ran
    same "$(stat -c %a "$(printenv XDG_STATE_HOME)/lazylora/key")" 600
}

test_a_key_that_a_power_cut_left_as_zeros_is_made_anew() {
    use_optimised_build
    mkdir -p state/lazylora
    head -c 32 /dev/zero | tee zeros >state/lazylora/key
    XDG_STATE_HOME=$PWD/state start run
    holds run/run.json '.[0].signature'
    ! cmp -s zeros state/lazylora/key || fail "the key is still zeros"
}

test_a_run_without_a_signature_keeps_them_where_it_ran() {
    use_optimised_build
    XDG_STATE_HOME=/dev/null start run
    holds run/run.json '.[0].signature == null'
    cp -a run copy
    lazylora resume copy
    [[ ! -e ran ]]
    lazylora resume run
    rm ran
    holds run/run.json '.[0].signature'
}

test_somebody_elses_commands_are_left_out() {
    use_optimised_build
    XDG_STATE_HOME=$PWD/theirs start run --notify true --on-disk-away 'echo away'
    tar -cf run.tar run && rm -r run
    # Unpacked later, at the very path that it names.
    sleep 5 && tar -xf run.tar
    lazylora resume run --notify ': mine' 2>said
    [[ ! -e ran && -e run/finished ]]
    grep -q 'without its --on-disk-away "echo away"' said
    holds run/run.json '.[0].settings | .notify == ": mine" and .reader == null and .on_disk_away == null'

    rm -r run && tar -xf run.tar
    lazylora resume run --trust
    rm ran run/finished
    lazylora resume run
    rm ran
}

test_a_refusal_does_not_notify_for_somebody_else() {
    received '.settings.notify = "true"'
    mkdir run/logs
    refused 2 '/gone/model' lazylora resume run
    [[ ! -e run/logs/notify.log ]] # which is opened before the command starts
}

test_a_number_is_not_a_command() {
    received '.settings.hang_seconds = "seconds_awake[$(touch ran)]" | .settings.supervise = true'
    refused 2 'its --hang-seconds is not a value of that flag' resume
}

test_nothing_is_deleted_or_made_at_the_paths_that_it_names() {
    use_optimised_build
    mkdir -p home/{sweep,lazylora-run.x,lazylora-sockets.1.abcdef}
    echo mine | tee home/notes >home/sweep/notes
    local before
    before=$(find home)
    received ".scratch = \"$PWD/home\" | .settings.scratch = \"$PWD/home/new\" | .settings.cache = \"$PWD/home/newer\""
    echo "$PWD/home/lazylora-sockets.1.abcdef/../sweep" >run/sockets
    resume
    received ".settings.scratch = \"$PWD/home\" | .id = \"x/../sweep\""
    touch run/finished
    refused 2 'does not describe a training run' resume
    received '.adapters[0].name = "../../home/new"'
    touch run/finished
    refused 2 'name of a variant' resume
    same "$(find home)" "$before"
}

test_links_in_a_run_are_followed_only_in_ones_own() {
    use_optimised_build
    mkdir -p home/sweep && echo mine | tee home/notes >home/sweep/notes
    local link
    for link in scratch:home sockets:home/notes logs/failure.txt:home/notes lock:home/new \
        status.json.partial:home/notes; do
        received . && mkdir run/logs
        ln -s "$PWD/${link#*:}" "run/${link%:*}"
        refused 2 "run/${link%:*} is a link, in a run" resume
    done
    same "$(cat home/notes home/sweep/notes && ls home)" $'mine\nmine\nnotes\nsweep'

    start own
    mv own/checkpoints elsewhere && ln -s "$PWD/elsewhere" own/checkpoints
    lazylora resume own
}

test_a_changed_value_in_run_json_is_refused_and_another_spelling_is_not() {
    use_optimised_build
    start run --lr 0.001
    cp run/run.json sound
    local change
    for change in '.settings.lr = 0.002' '.adapters[0].lr = 0.002' '.layout.steps += 1' \
        'del(.settings.clip)' '.settings.no_shuffle = true' '.datasets[0].fingerprint = "0"'; do
        jq "$change" sound >run/run.json
        refused 2 'run.json: it no longer matches its checksum' lazylora resume run
    done
    jq -cS . sound >run/run.json
    lazylora resume run
}

# The figure was worked out from the description in docs/formats.md.
test_the_checksum_of_the_sample_never_changes() {
    received '.checksum = "df89c38881f86911"'
    lazylora status run
}

run_tests
