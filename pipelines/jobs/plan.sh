#!/usr/bin/env bash
# lazylora plan: prepares a run as train does, and stops there.
source "$(dirname "$0")/../lib/job.sh"

configure plan "$@"
open_temporary
examine "$folder"
budget_run "$folder"
