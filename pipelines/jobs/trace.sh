#!/usr/bin/env bash
# lazylora trace: forward sweeps whose routing the tracer records.
source "$(dirname "$0")/../lib/job.sh"

configure trace "$@"
prepare_resumable
lock_output "$SETTING_OUT"
advertise "$SETTING_OUT"
run_stages "$folder"
drop_kept_work

read_settings "$folder"
result=$SETTING_OUT
traces=$JOB_ROWS
[[ $SETTING_EACH_ROW ]] || traces=$(head -n 1 "$folder/data/0.texts" | jq .groups)
[[ -z $SETTING_JSON ]] || result=$(jq -nc --arg out "$result" "{\$out, traces: $traces}")
if [[ -t 1 ]]; then printable "$result"; else printf '%s\n' "$result"; fi
