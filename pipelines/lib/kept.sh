# shellcheck shell=bash
# The work that eval, trace and generate go on from after a stop (pipelines/configure/kept_work.h).
# Descriptor 7 locks its folder.
# shellcheck disable=SC2034,SC2154  # the variables are those of job.sh and its parts

KEPT_DAYS=30
kept= # the folder, once it is this job's

remove_forgotten_work() {
    local path
    for path in "$1"/lazylora-{eval,generate,trace}.*; do
        [[ -O $path && $(find "$path" -maxdepth 0 -type d -mtime "+$KEPT_DAYS") ]] || continue
        clear_unless_locked "$path" -n
    done 2>/dev/null
}

# Anyone could have made a folder of that name, and the same command may be running already. The job
# then keeps nothing.
claim_kept_work() {
    local path=$JOB_KEPT_WORK
    [[ $path ]] || return 0
    mkdir -m 700 "$path" 2>/dev/null || true
    [[ ! -L $path && -d $path && -O $path ]] || return 0
    exec 7<"$path"
    if flock -w 2 7 && [[ $path -ef /dev/fd/7 ]]; then kept=$path; else exec 7<&-; fi
    remove_forgotten_work "${path%/*}"
}

prepare_resumable() {
    open_temporary
    claim_kept_work
    examine "$folder"
    [[ -z $kept ]] || in_foreground lazylora-adopt "$folder"
    in_foreground lazylora-budget "$folder"
    [[ $kept ]] || return 0
    [[ -e $kept/run.json ]] || { copy_whole "$folder/run.json" "$kept/run.json" && sync "$kept/.."; }
    way_on="to go on from the last finished layer, run the same command again"
}

drop_kept_work() {
    [[ -z $kept ]] || leftovers+=("$kept")
    kept=
}

drop_kept_work_if_none() { [[ -e $kept/sweep/mark.0 || -e $kept/outcomes/outcome.0 ]] || drop_kept_work; }
