#!/usr/bin/env bash
# Runs each fuzzer for so many seconds of processor time: run.sh BUILD SECONDS [PATTERN]
# Its corpus grows in BUILD/fuzz/corpus, and an input that fails is kept in BUILD/fuzz/findings.
set -uo pipefail
build=$1/fuzz counting=$1/coverage
export FUZZ_SECONDS=$2 G_SLICE=always-malloc UBSAN_OPTIONS=print_stacktrace=1
export ASAN_OPTIONS=${ASAN_OPTIONS-quarantine_size_mb=32:malloc_context_size=8}
[[ -w /dev/shm ]] && export TMPDIR=/dev/shm
TIMEFORMAT='%U %S'
failed=0

# The sources that each is aimed at.
declare -A PARSERS=(
    [safetensors]='^proto/formats/safetensors|^reader/checkpoint/shard'
    [config]='^reader/checkpoint/(config|names|headers|missing|layout|trunk)|^proto/model/(shape|config_section|families/)'
    [tokenizer]='^reader/tokenizer/'
    [templates]='^reader/chat/(template|request)|^reader/tokenizer/encod'
    [datasets]='^reader/(text|chat|dataset)/|^proto/formats/tokens|^reader/encode/prompts'
    [flags]='^proto/cli/(config_|flag_set)|^proto/(model/expert_set|run/variant|util/(quantity|cursor))|^pipelines/evaluate/(protocol|pruning|verdict)'
    [traces]='^tracer/routing/(format|analysis)/|^tracer/report/(routing|passages)'
    [runs]='^tracer/run/(status|results|journal|curve|scrub)|^tracer/report/(gather|verdicts)|^proto/run/artifacts'
    [checkpoints]='^optim/(adapter/(config|file|index|keys)|store/checkpoint)|^proto/(run/job|model/adapter_spec|formats/adapter_seal)'
    [messages]='^proto/wire/bus|^prefetch/[ps]|^reader/serve/(batches|reads|request)|^optim/serve/server|^compute/peers/(intake|supply)|^tracer/.*/(server|event|recorder|run_log|position|spool)'
)

show_lines_reached() {
    find "$counting" -name '*.gcda' -delete
    find "$build"/{seeds,corpus}/"$1" -type f -print0 |
        FUZZ_SECONDS=0 xargs -0 "$counting/replayers/$1" &>/dev/null
    tests/coverage.sh "$counting" "${PARSERS[$1]}"
}

for source in tests/fuzz/*.c; do
    name=$(basename "$source" .c)
    [[ $name =~ ${3-} ]] || continue
    mkdir -p "$build"/{corpus/"$name",findings,logs}
    log=$build/logs/$name.log
    findings=$(realpath "$build/findings") # the harness changes its working folder
    # The harness has its own limits, which unlike these options ignore the wall clock.
    seconds=$({ time "$build/fuzzers/$name" -timeout=0 -report_slow_units=1000000 \
        -rss_limit_mb=1500 -close_fd_mask=3 -print_final_stats=1 -print_funcs=0 \
        -dict="$build/seeds/$name.dictionary" -artifact_prefix="$findings/$name-" \
        "$build/corpus/$name" "$build/seeds/$name" >"$log" 2>&1; } 2>&1)
    status=$?
    if ((status == 0)); then
        echo "$name: no finding in $(awk '/number_of_executed_units/ { print $2 }' "$log") inputs" \
            "and $(awk '{ printf "%d", $1 + $2 }' <<<"$seconds") s of processor time"
        show_lines_reached "$name"
    else
        failed=1
        grep -Ev '^(#[0-9]|INFO|stat::)' "$log" | cut -c 1-200 | head -n 20
        echo "$name: a finding; repeat it with $build/fuzzers/$name FILE, with the file from $build/findings"
    fi
done
exit $failed
