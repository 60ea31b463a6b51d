# shellcheck shell=bash
# The life of a training run's folder. Nothing of it changes until a draft has passed every check.
# shellcheck disable=SC2034,SC2154  # the variables are those of job.sh and its parts

# notify_failure WHY STATUS...: for the EXIT trap, if the script ends with one of these.
notify_failure() {
    local status=$?
    [[ " ${*:2} " == *" $status "* && $SETTING_NOTIFY ]] || return 0
    lazylora-supervise --failed "$1" "$sockets" 2>/dev/null || true
}

open_draft() {
    folder=$SETTING_RUN
    lock "$folder"
    if [[ -e $folder/run.json && -z $JOB_GOES_ON ]]; then
        say "another lazylora has just begun a run in $folder; run the command again to go on with it"
        exit 2
    fi
    lazylora-clear "$folder/draft"
    rm -f "$folder/logs/stop-wanted" # it was meant for the last start
    leftovers+=("$folder/draft")
    mkdir -p "$folder/draft/logs"
    trap 'notify_failure "the run could not be prepared" 1 2; finish' EXIT
}

commit_draft() {
    sync "$folder" # only beside the lock does an empty data/ pass for a run's
    make_folder "$folder/data"
    in_foreground lazylora-commit "$folder/draft"
    new_lock='' made=()
    trap 'notify_failure "the supervisor was killed" "$SUPERVISOR_KILLED"; finish' EXIT
    way_on="to go on from the last finished layer: lazylora resume ${folder@Q}"
    mkdir -p "$folder/logs"
}

# is_service FLAG...: `resume RUN --supervise` and no more, as at a boot that may mount disks late.
is_service() { [[ $JOB_FROM_FOLDER && $# == 2 && " $* " == *' --supervise '* ]]; }

mark_finished() {
    touch "$folder/finished"
    lazylora-clear --scratch "$folder"
}

report_finished() {
    trap finish EXIT
    notes+=("$folder"/{sockets,status.json.partial,routing.spool,logs/failure.txt}) # a power cut may bring them back
    lazylora-clear --scratch "$sockets"
    if [[ -e $folder/logs/stalled ]]; then
        say "$folder ended when its held-out loss stopped falling; a larger --patience, or 0, goes on"
    else
        say "$folder has finished all its steps; there is nothing to do, unless you give it more --steps or --epochs"
    fi
    [[ -e $folder/finished ]] || return 0 # a rank may have no copy
    in_foreground lazylora-restore "$folder"
    [[ -z $SETTING_JSON || ${OMPI_COMM_WORLD_RANK:-0} != 0 ]] ||
        lazylora-status "$folder" --json | jq -c '.variants[] | del(.recent_losses)'
}
