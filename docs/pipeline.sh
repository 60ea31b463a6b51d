#!/usr/bin/env bash
# Trains with the five stages started by hand, a mock reader and a tap: pipeline.sh RUN TRAIN-FLAG...
set -euo pipefail
run=$1
shift

sockets=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$sockets"' EXIT
mkdir -p "$run/draft" "$run/logs"
exec 9>>"$run/lock"
flock -n 9 || { echo "$run is in use" >&2 && exit 2; }

# 1. Prepare: each program adds a section to the draft of run.json.
lazylora-configure "$run/draft/run.json" train --run "$run" "$@"
for step in survey adapt encode admit budget commit; do
    "lazylora-$step" "$run/draft"
done

# 2. Say where the sockets are, and listen. The tap waits for the tracer.
echo "$sockets" >"$run/sockets"
lazylora tap "$run" --kind routing,step >>"$run/events.jsonl" &

# 3. Start the stages, in any order. They die with the process that this variable names.
export LAZYLORA_LAUNCHER=$$
lazylora-tracer "$run" &
lazylora-prefetch "$run" &
lazylora-mock-reader --delay 0.002 --reorder --fail-every 50 "$run" &
lazylora-optim "$run" &
lazylora-compute "$run" &

# 4. Wait for all six. The first failure ends the script, and the trap ends the others.
for _ in tap tracer prefetch reader optim compute; do
    wait -n
done
touch "$run/finished"
rm "$run/sockets"
lazylora-clear --scratch "$run"
