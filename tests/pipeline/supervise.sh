#!/usr/bin/env bash
# A run that nobody watches: restarts, hangs, signals, a closed terminal and systemd.
source "$(dirname "$0")/../harness.sh"
source "$ROOT/tests/checkpoints.sh"
source "$ROOT/tests/faults.sh"
use_optimised_build

# shellcheck disable=SC2016  # for the notifier's shell
TRAIN=(lazylora train --data "$CASES/small/data.jsonl" --run run --rank 2 --threads 1 --max-length 8
    --batch-tokens 8 --notify 'echo "$LAZYLORA_EVENT: $LAZYLORA_MESSAGE" >>"$LAZYLORA_RUN/heard"')
MODEL=$CASES/small/model

steps_done() { wc -l 2>/dev/null <run/metrics.jsonl || echo 0; }
is_past() { (($(steps_done) > $1)); }
goes_on() { eventually is_past $(($(steps_done) + 1)); }
heard() { eventually grep -qsE "$1" run/heard; }

start_endless() {
    private_sockets
    launch "${TRAIN[@]}" --model "$MODEL" --steps 1000000 "$@"
    trap 'kill -KILL -- "-$job" 2>/dev/null || true' EXIT
    goes_on
}

# stop_with SIGNAL STATUS: sent to the whole group, as a terminal does.
stop_with() {
    kill "-$1" -- "-$job"
    await_end
    same "$ended" "$2"
    grep "stopped; .*lazylora resume '$PWD/run'" log
    nothing_is_left
    same "$(lazylora status run --json --watch | jq -r .state)" stopped
}

test_a_refusal_while_preparing_is_told_once() {
    "${TRAIN[@]}" --model "$MODEL" --steps 1
    heard '^finished: '
    rm run/finished
    refused 2 'absent' lazylora resume run --model absent
    heard "^failed: cannot open the model's folder .*absent"
    same "$(grep -c ^failed run/heard)" 1
}

test_crashes_and_hangs_are_survived_and_told() {
    start_endless --supervise --hang-seconds 1
    rm -r sockets/* # as a logout does
    kill -SEGV "$(stage_pid optim)"
    heard '^crashed: the optim stage was killed by SIGSEGV'
    heard '^restarted: '
    goes_on
    lazylora status run | grep 'optim stage was killed'
    kill -STOP "$(stage_pid reader)"
    heard '^crashed: the stages hung'
    goes_on
    stop_with INT 130
    same "$(wc -l <run/logs/failures.log)" 2
    same "$(jq .step run/metrics.jsonl)" "$(seq "$(steps_done)")"
}

test_a_stage_that_spins_is_a_hang() {
    printf '%s\n' 'mkdir spun && while :; do :; done' 'exec lazylora-reader "$@"' >reader.sh
    timeout 60 "${TRAIN[@]}" --model "$MODEL" --steps 1 --supervise --hang-seconds 1 --reader 'bash reader.sh'
    heard '^crashed: the stages hung: one has spun'
}

test_a_suspension_is_no_hang() {
    start_endless --supervise --hang-seconds 1
    kill -STOP -- "-$job"
    sleep 3
    kill -CONT -- "-$job"
    goes_on
    stop_with TERM 143
    [[ ! -e run/logs/failures.log ]]
}

test_a_stalled_disk_is_no_hang() {
    "${TRAIN[@]}" --model "$MODEL" --steps 1 --supervise --hang-seconds 1 --stall-warning 4 \
        --reader 'lazylora-mock-reader --stall-every 20 --stall-seconds 6'
    heard 'has stalled'
    [[ ! -e run/logs/failures.log ]]
}

test_a_restart_waits_for_an_absent_disk() {
    ln -s "$MODEL" disk
    MODEL=disk start_endless --supervise
    rm disk
    kill -KILL "$(stage_pid reader)"
    heard '^waiting: waiting for the disk'
    ln -s "$MODEL" disk
    goes_on
    stop_with TERM 143
}

test_a_restart_waits_for_just_the_disks_that_it_needs() {
    copy_model first small
    mkdir rest
    mv first/model-00004* rest
    ln -s rest second
    ln -s "$MODEL" copy
    MODEL=copy start_endless --supervise --model first second --on-disk-away 'mv away second'
    rm copy
    kill -KILL "$(stage_pid reader)"
    heard '^restarted'
    goes_on
    stop_with TERM 143

    mv second away
    launch lazylora resume run --supervise
    heard '^waiting: waiting for the disk with .*second'
    goes_on
    stop_with TERM 143
}

test_a_fault_that_repeats_is_given_up() {
    copy_model model small
    spoil "$(shard model 2)" 'o_proj.weight$'
    refused 1 'giving up after 4 failures at one place: .*o_proj' \
        "${TRAIN[@]}" --model model --steps 2 --supervise
    same "$(grep -Eo 'restarting in [0-9]+' refused.err | cut -d' ' -f3 | head -n 1)" 1
    grep 'restarting in 4 s' refused.err
    heard '^failed: giving up.*o_proj'
    lazylora status run | grep o_proj
}

test_bad_input_is_not_retried() {
    refused 2 'unknown flag --late' "${TRAIN[@]}" --model "$MODEL" --supervise \
        --reader 'lazylora-mock-reader --late'
    same "$(wc -l <run/logs/failures.log)" 1
    heard '^failed: '
    refused 1 'the reader stage ended early' "${TRAIN[@]}" --model "$MODEL" --reader true
}

test_resume_can_supervise_and_a_plain_run_tells_of_its_crash() {
    start_endless
    kill -KILL "$(stage_pid tracer)"
    await_end
    same "$ended" 1
    heard '^failed: the tracer stage was killed by SIGKILL'
    launch lazylora resume run --supervise
    goes_on
    kill -KILL "$(stage_pid prefetch)"
    heard '^crashed: the prefetch stage'
    stop_with INT 130 # while it backs off
}

test_a_crash_shows_though_the_launcher_ignores_its_children() {
    TRAIN=(env --ignore-signal=CHLD "${TRAIN[@]}")
    start_endless
    kill -KILL "$(stage_pid compute)"
    await_end
    same "$ended" 1
    [[ ! -e run/finished ]]
}

test_the_supervisors_own_end_is_a_stop_or_is_told() {
    start_endless --supervise
    pkill -TERM -P "$job" -f ^lazylora-supervise
    await_end
    same "$ended $(lazylora status run --json | jq -r .state)" '143 stopped'
    start_endless --supervise
    pkill -KILL -P "$job" -f ^lazylora-supervise
    await_end
    heard '^failed: the supervisor was killed'
    lazylora service run | grep -x "RestartForceExitStatus=$ended"
    nothing_is_left
}

# The terminal goes with script(1): the job gets SIGHUP, and every write fails from then on.
test_a_closed_terminal_does_no_harm() {
    command -v script >/dev/null || skip "script(1) is not installed"
    private_sockets
    local command=("${TRAIN[@]}" --model "$MODEL" --steps 1000000 --supervise)
    script -qc "echo \$\$ >pid; exec ${command[*]@Q}" /dev/null >/dev/null &
    local terminal=$!
    goes_on
    job=$(<pid)
    trap 'kill -KILL "$job" 2>/dev/null || true' EXIT
    kill -KILL "$terminal"
    goes_on
    kill -KILL "$(stage_pid compute)"
    heard '^restarted: '
    goes_on
    kill "$job"
    eventually test ! -e run/sockets
    nothing_is_left
}

test_a_closed_pipe_does_no_harm() {
    "${TRAIN[@]}" --model "$MODEL" --steps 3 2>&1 | true
    [[ -e run/finished ]]
    "${TRAIN[@]}" --model "$MODEL" --steps 3 2>&1 | true
}

test_a_live_run_is_closed_to_other_users_and_processes() {
    umask 000
    start_endless
    same "$(stat -c %a "$(<run/sockets)")" 700
    same "$(find "/proc/$(stage_pid compute)/fd" -lname '*memfd:*' -exec stat -Lc %a {} +)" 600
    refused 2 'in use by another lazylora' "${TRAIN[@]}" --model "$MODEL" --steps 1000000
    goes_on

    kill -KILL -- "-$job"
    await_end
    local abandoned
    abandoned=$(<run/sockets)
    [[ -S $abandoned/arena ]]
    start_endless
    [[ ! -e $abandoned ]]
    stop_with TERM 143
}

test_sockets_go_though_their_pid_is_reused_or_a_child_lingers() {
    private_sockets
    mkdir sockets/lazylora-sockets.{$$.reused,99999999.lingers}
    touch "sockets/lazylora-sockets.$$.reused/run.json"
    flock sockets/*.lingers sh -c 'touch held && sleep 0.7' &
    eventually test -e held
    "${TRAIN[@]}" --model "$MODEL" --steps 1
    nothing_is_left
}

test_sockets_that_go_just_before_they_are_locked_leave_no_file() {
    private_sockets
    mkdir late sockets/lazylora-sockets.{$$.ending,99999999.ending}
    touch "sockets/lazylora-sockets.$$.ending/run.json"
    cat >late/flock <<END
#!/usr/bin/env bash
for word; do
    [[ \$word != *.ending* ]] || { rm -r "\${word%.ending*}.ending" && echo >>"$PWD/removed" && break; }
done
exec "$(command -v flock)" "\$@"
END
    chmod +x late/flock
    PATH=$PWD/late:$PATH "${TRAIN[@]}" --model "$MODEL" --steps 1
    same "$(wc -l <removed)" 2
    nothing_is_left
}

# shellcheck disable=SC2016  # the dollars are part of a name
test_systemd_accepts_the_unit() {
    refused 2 'is not a run' lazylora service .
    refused 2 Usage lazylora service
    local odd=$'my "run" 100% $HOME\\ç'
    "${TRAIN[@]}" --model "$MODEL" --steps 1
    mv run "$odd"
    lazylora service "$odd" >odd.service
    grep -F "resume \"$PWD/"'my \"run\" 100%% $$HOME\\ç" --supervise' odd.service
    command -v systemd-analyze >/dev/null || skip "systemd-analyze is not installed"
    private_sockets
    systemd-analyze --user verify ./odd.service 2>complaints
    ! grep odd.service complaints
}

run_tests
