#!/usr/bin/env bash
# lazylora eval: forward sweeps of the base and the adapter, then their measures and any verdict.
source "$(dirname "$0")/../lib/job.sh"

configure eval "$@"
prepare_resumable
run_stages "$folder"
status=0
lazylora-evaluate "$folder" || status=$?
((status > 128)) || drop_kept_work # a missed protocol is a result too
exit "$status"
