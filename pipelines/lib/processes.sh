# shellcheck shell=bash
# Running a job's programs so that a signal to the script is handled at once.

SUPERVISOR_KILLED=137 # the service starts the run again

child=        # the pid of the program that the script waits for
child_signal= # what ends it
stages_input=/dev/null

# A closed terminal is no reason to stop.
say() { printable "lazylora: $*" >&2 || true; }

# await_child NAME SIGNAL STATUS-IF-KILLED: the program that has just been started.
await_child() {
    local status=0
    child=$! child_signal=$2
    wait "$child" 2>/dev/null || status=$?
    child=
    ((status > 128)) || return "$status"
    [[ $2:$status != TERM:143 ]] || stop 143
    say "$1 was killed by SIG$(kill -l "$status"); run the command again"
    return "$3"
}

# in_foreground PROGRAM...: without the job's locks, since a disk may not let it go.
in_foreground() {
    setpriv --pdeathsig KILL "$@" <&0 6<&- 7<&- 8<&- 9<&- &
    await_child "$1" KILL 1
}

# run_stages FOLDER [FLAG...]: tracer, prefetch, reader, optim and compute, under the supervisor.
run_stages() {
    advertise "$1"
    setpriv --pdeathsig KILL lazylora-supervise "$@" <"$stages_input" 8<&- &
    await_child lazylora-supervise TERM "$SUPERVISOR_KILLED"
}

# A program that is stuck in the kernel is given up after five seconds.
stop_child() {
    [[ $child ]] || return 0
    sleep 5 6<&- 7<&- 8<&- 9<&- >/dev/null &
    if kill "-$child_signal" "$child"; then wait -n "$child" "$!" || true; fi
    kill -KILL "$!" || true
    wait "$!" || true
    child=
} 2>/dev/null
