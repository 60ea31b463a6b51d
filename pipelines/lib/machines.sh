# shellcheck shell=bash
# Training under mpirun. Every rank runs the whole script, and talks through its own lazylora-mpi.
# shellcheck disable=SC2154  # folders.sh sets sockets

relay= # the pid of lazylora-mpi
unset LAZYLORA_RANKS_SOCKET # a job that a --notify command starts is not a rank

# Open MPI 4 tells a rank whether its binding was asked for. Later versions do not.
is_bound_unasked() {
    [[ -z ${PRTE_LAUNCHED-} ]] || return 0
    [[ ${OMPI_MCA_orte_bound_at_launch-} && ${OMPI_MCA_rmaps_base_mapping_policy-} != *[Pp][Ee]=* ]] &&
        [[ -z ${OMPI_MCA_hwloc_base_binding_policy-}${OMPI_MCA_hwloc_base_cpu_list-} ]]
}

# Unasked, mpirun ties each rank to one core or one socket.
undo_binding() {
    is_bound_unasked || return 0
    bound_cores=$(awk '/^Cpus_allowed_list/ { print $2 }' /proc/$$/status)
    bound_count=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)
    taskset -pc "$(</sys/devices/system/cpu/online)" $$ >/dev/null || true
}

# A binding with a core for each thread is worth having: Linux may leave two ranks on one core.
restore_binding() {
    [[ ${bound_cores-} ]] && ((SETTING_THREADS <= bound_count)) || return 0
    taskset -pc "$bound_cores" $$ >/dev/null || true
}

join_ranks() {
    undo_binding
    if ((${OMPI_COMM_WORLD_SIZE:-1} == 1)); then
        ((${PMI_SIZE:-1} == 1)) && return
        say "only Open MPI's mpirun can start several ranks; under this one, each would train alone"
        exit 2
    fi
    if [[ ! -x $(dirname "${BASH_SOURCE[0]}")/../../../bin/lazylora-mpi ]]; then
        say "this lazylora was built without MPI, so each rank would train alone; install" \
            "libopenmpi-dev and run make again, or leave out mpirun"
        exit 2
    fi
    export LAZYLORA_RANKS_SOCKET=$sockets/ranks
    setpriv --pdeathsig KILL lazylora-mpi 8<&- &
    relay=$!
    until [[ -S $LAZYLORA_RANKS_SOCKET ]]; do
        kill -0 "$relay" 2>/dev/null || wait "$relay" || exit
        sleep 0.01
    done
}

compare_ranks() { [[ -z $relay ]] || in_foreground lazylora-ranks compare "$1"; }

# has_finished FOLDER: rank 0's folder speaks for all.
has_finished() {
    local answer=no
    [[ ! -e $1/finished || ! -e $1/run.json || $JOB_EXTENDS ]] || answer=yes
    [[ -z $relay ]] || answer=$(lazylora-ranks first "$answer") || exit
    [[ $answer == yes || $JOB_EXTENDS ]] || rm -f "$1/finished" # an extension may yet be refused
    [[ $answer == yes ]]
}

# mpirun takes a rank that ends in any other way for a failed one, and stops the rest.
leave_ranks() {
    [[ $relay ]] || return 0
    in_foreground lazylora-ranks leave
    wait "$relay"
}
