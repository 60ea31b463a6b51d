#!/usr/bin/env bash
# Kills an eval halfway, runs it again, and counts what was done and read twice.
# Usage: stopped_eval.sh FLAG...   with the flags of eval, and lazylora on PATH
set -euo pipefail
export TMPDIR
TMPDIR=$(mktemp -d -p /var/tmp)
trap 'rm -rf "$TMPDIR"' EXIT

# start_until LAYERS FLAG...: in the background, as $job, until it has finished so many.
start_until() {
    setsid lazylora eval "${@:2}" --json >"$TMPDIR/out" 2>/dev/null &
    job=$!
    until ln -f "$TMPDIR"/lazylora-eval.*/logs/timeline.jsonl "$TMPDIR/timeline" 2>/dev/null; do
        kill -0 "$job"; sleep 0.02
    done
    while (($(wc -l <"$TMPDIR/timeline") < $1)); do kill -0 "$job"; sleep 0.02; done
}

start_until 1 "$@"
wait "$job"
mv "$TMPDIR/out" "$TMPDIR/whole"
layers=$(wc -l <"$TMPDIR/timeline")

start_until $((layers / 2)) "$@"
kill -STOP -- "-$job"
read_before=$(sed -n 's/^read_bytes: //p' "/proc/$(pgrep -g "$job" -f ^lazylora-reader)/io")
done_before=$(wc -l <"$TMPDIR/timeline")
kill -KILL -- "-$job"
wait "$job" 2>/dev/null || true
lazylora eval "$@" --json >"$TMPDIR/again" 2>/dev/null

jq -sc --slurpfile whole "$TMPDIR/whole" --slurpfile again "$TMPDIR/again" \
    --argjson before "$read_before" --argjson killed "$done_before" --argjson layers "$layers" '{
    $layers, killed_after: $killed, done_twice: (length - $layers),
    same_figures: ([$whole, $again] | map(map(del(.bytes_read))) | first == last),
    bytes_undisturbed: $whole[0].bytes_read, bytes_with_the_kill: ($before + (.[$killed:] | map(.bytes_read) | add))
}' "$TMPDIR/timeline"
jq -c '[.name, .base.loss, .adapter.loss, .difference.loss_interval]' "$TMPDIR/again"
