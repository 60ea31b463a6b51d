# shellcheck shell=bash
# The folders that a job makes, locks and removes. Descriptor 6 locks a temporary job's, 8 the
# sockets' and 9 the run or the output.

leftovers=() # temporary folders and drafts, which lazylora-clear removes at the end
notes=()     # files of this job's own, removed at the end
made=()      # new folders, innermost first, removed if they are empty at the end
new_lock=    # a lock file that this job made, removed unless the job gets under way

# clear_unless_locked FOLDER FLOCK-OPTION...
# Without the dot, flock would make a file in place of a folder that another job has just removed.
clear_unless_locked() { flock "${@:2}" "$1/." lazylora-clear "$1" || true; }

# Removes what jobs that were killed outright left in PARENT: lazylora-KIND.PID.*
remove_abandoned() {
    local path pid
    for path in "$1"/lazylora-"$2".*.*; do
        pid=${path%.*} pid=${pid##*.}
        [[ -O $path && -d $path ]] || continue
        if [[ ! -e /proc/$pid ]]; then
            clear_unless_locked "$path" -w 2 # its children may still be dying
        elif [[ $(ls -A "$path") ]]; then
            clear_unless_locked "$path" -n # pids are reused; a job locks before it writes
        fi
    done 2>/dev/null
}

make_sockets() {
    local parent=${XDG_RUNTIME_DIR:-/tmp}
    [[ -w $parent && ${#parent} -lt 60 ]] || parent=/tmp
    remove_abandoned "$parent" sockets
    sockets=$(mktemp -d "$parent/lazylora-sockets.$$.XXXXXX")
    leftovers+=("$sockets")
    exec 8<"$sockets" && flock 8
}

# make_folder ABSOLUTE-PATH
make_folder() {
    local path=$1 missing=() parents=()
    while [[ $path == */* ]]; do
        [[ -e $path ]] || missing+=("$path")
        path=${path%/*} parents+=("$path/")
    done
    made=("${missing[@]}" "${made[@]}")
    if mkdir -p "$1" 2>/dev/null; then
        # Or all that is synced within could go with a name that this job, or a killed one, has made.
        sync -- "${parents[@]}" 2>/dev/null || true
        return
    fi
    say "cannot create the folder $1; choose another place"
    exit 2
}

# copy_whole FROM TO: no power cut leaves a part of it under that name.
copy_whole() { cp "$1" "$2.partial" && sync "$2.partial" && mv "$2.partial" "$2" && sync "${2%/*}"; }

# make_parent_of [FILE]
make_parent_of() { [[ -z ${1%/*} ]] || make_folder "${1%/*}"; }

# take_lock FOLDER: on descriptor 9. The stages of a killed job may need a moment to go.
take_lock() {
    if ! flock -w 2 9; then
        say "$1 is in use by another lazylora; 'lazylora status' shows it. Wait for it, or stop it"
        exit 2
    fi
    local old
    old=$(tr -d '\0' 2>/dev/null <"$1/sockets") || return 0 # a power cut may have left zeros
    [[ ! -d $old || ! -O $old ]] || clear_unless_locked "$old" -n
}

# lock FOLDER: one job at a time in a run.
lock() {
    local is_new
    make_folder "$1"
    while :; do
        is_new=$([[ -e $1/lock ]] || echo yes)
        exec 9>>"$1/lock"
        take_lock "$1"
        [[ ! $1/lock -ef /dev/fd/9 ]] || break
        make_folder "$1" # the job before was refused, and took its lock away
    done
    new_lock=${is_new:+$1/lock}
}

# lock_output FOLDER: the same for a folder that may hold the user's own files.
lock_output() {
    make_folder "$1"
    exec 9<"$1"
    take_lock "$1"
}

# advertise FOLDER: tells the stages, and taps, where the sockets are.
advertise() {
    notes+=("$1/sockets")
    echo "$sockets" >"$1/sockets"
}

tidy_folders() {
    rm -f -- "${notes[@]}" # first, since a note that leads nowhere means that its job died
    ((${#leftovers[@]} == 0)) || lazylora-clear -- "${leftovers[@]}" || true
    rm -f -- ${new_lock:+"$new_lock"}
    rmdir -- "${made[@]}" 2>/dev/null || true
}
