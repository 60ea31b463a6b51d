#!/usr/bin/env bash
# lazylora train: prepares a run, or checks that it is still the same one, and trains.
source "$(dirname "$0")/../lib/job.sh"
source "$(dirname "$0")/../lib/run.sh"

configure "$(basename "$0" .sh)" "$@" # resume.sh is this script too
trap '' HUP PIPE                      # a closed terminal does not end a month's run
open_draft

if [[ $JOB_FROM_FOLDER && -z $relay ]] && has_finished "$folder"; then
    report_finished # without the model, whose disk may have gone
    exit
fi
! is_service "$@" || in_foreground lazylora-supervise --disks "$sockets"
examine "$folder/draft"

if has_finished "$folder"; then
    in_foreground lazylora-commit "$folder/draft" # only checks, since the draft has no layout
    report_finished
else
    budget_run "$folder/draft"
    commit_draft
    run_stages "$folder"
    mark_finished
fi
leave_ranks
