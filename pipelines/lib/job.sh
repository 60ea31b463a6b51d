# shellcheck shell=bash
# What every job's script is made of. Sourcing it arranges for a clean end, however that comes.
set -euo pipefail
lib=$(dirname "${BASH_SOURCE[0]}")
# shellcheck source=host.sh
source "$lib/host.sh"
# shellcheck source=processes.sh
source "$lib/processes.sh"
# shellcheck source=folders.sh
source "$lib/folders.sh"
# shellcheck source=kept.sh
source "$lib/kept.sh"
# shellcheck source=machines.sh
source "$lib/machines.sh"

folder= # the job's, with its run.json
way_on="run the same command again"

# read_settings FOLDER: sets SETTING_RUN for --run and so on, and JOB_* (pipelines/cmd/settings.c).
read_settings() {
    local assignments
    assignments=$(lazylora-settings "$1")
    eval "$assignments"
}

# configure JOB FLAG...: checks the flags, or prints the help and exits. The first draft of run.json
# lies with the sockets.
configure() {
    make_sockets
    [[ $1 != train && $1 != resume ]] || join_ranks
    lazylora-configure "$sockets/run.json" "$@"
    [[ -e $sockets/run.json ]] || { leave_ranks; exit; }
    read_settings "$sockets"
    restore_binding
}

# examine FOLDER: checks the model, the adapter and the data.
examine() {
    copy_whole "$sockets/run.json" "$1/run.json"
    in_foreground lazylora-survey "$1"
    in_foreground lazylora-adapt "$1"
    in_foreground lazylora-encode "$1"
    in_foreground lazylora-admit "$1"
    compare_ranks "$1"
}

# budget_run FOLDER: only its plan shows that a run is long enough to want held-out rows.
budget_run() {
    LAZYLORA_SETS_ASIDE=yes in_foreground lazylora-budget "$1"
    read_settings "$1"
    [[ -z $JOB_HAS_LAYOUT ]] || return 0
    in_foreground lazylora-set-aside "$1"
    in_foreground lazylora-budget "$1"
}

# For a job that leaves only its result: its folder is its scratch.
open_temporary() {
    folder=$JOB_SCRATCH
    remove_abandoned "${folder%/*}" job
    leftovers+=("$folder")
    make_folder "$folder"
    exec 6<"$folder" && flock 6 # not 9, which lock() may want as well
}

prepare_temporary() {
    open_temporary
    examine "$folder"
    in_foreground lazylora-budget "$folder"
}

stop() {
    say "stopped; $way_on"
    exit "$1"
}

finish() {
    trap '' INT TERM # a second Ctrl-C must not cut this short
    stop_child
    drop_kept_work_if_none
    tidy_folders
}

trap finish EXIT
trap 'exit 129' HUP
trap 'stop 130' INT
trap 'stop 143' TERM
