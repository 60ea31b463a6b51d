#!/usr/bin/env bash
# lazylora dump: one pass over a file, written out for comparison.
source "$(dirname "$0")/job.sh"

configure dump "$@"
out=$(setting .settings.out)
prepare_temporary
make_folder "$(dirname "$out")"
leftovers+=("$out.partial")
advertise "$folder"
run_stages "$folder"
