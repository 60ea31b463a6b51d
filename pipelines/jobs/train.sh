#!/usr/bin/env bash
# lazylora train: prepares a run, or checks that it is still the same one, and trains.
source "$(dirname "$0")/job.sh"

configure "$(basename "$0" .sh)" "$@" # resume.sh is this script too
trap '' HUP # a closed terminal does not end a month's run
folder=$(setting .settings.run)

# Nothing of the run changes until the draft has passed every check.
is_new=$([[ -e $folder ]] || echo yes)
lock "$folder"
if [[ -e $folder/run.json && -z $(setting .previous.id) ]]; then
    say "another lazylora has just begun a run in $folder; run the command again to go on with it"
    exit 2
fi
[[ -z $is_new ]] || leftovers+=("$folder")
rm -rf "$folder/draft"
mkdir "$folder/draft"
leftovers+=("$folder/draft")
prepare "$folder/draft"
leftovers=("$sockets" "$folder/draft")
lazylora-commit "$folder/draft"

if [[ -e $folder/finished ]]; then
    say "$folder has finished all its steps; there is nothing to do"
    exit 0
fi
mkdir -p "$folder/logs"
rm -f "$folder/logs/failure.txt"
advertise "$folder"
run_stages "$folder"
touch "$folder/finished"
rm -rf "$(setting .scratch)"
