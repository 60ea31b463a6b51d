#!/usr/bin/env bash
# lazylora gradcheck: finite differences against the backward pass. Compute prints the table.
source "$(dirname "$0")/job.sh"

configure gradcheck "$@"
out=$(setting .settings.out)
prepare_temporary
[[ -z $out ]] || make_folder "$(dirname "$out")"
advertise "$folder"
run_stages "$folder"
[[ -e $folder/agreed ]]
