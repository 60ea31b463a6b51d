#!/usr/bin/env bash
# lazylora eval: forward sweeps of the base and the adapter, then their measures and any verdict.
source "$(dirname "$0")/job.sh"

configure eval "$@"
prepare_temporary
advertise "$folder"
run_stages "$folder"
lazylora-judge "$folder"
