# shellcheck shell=bash
# Sourced by the pipeline suites, which define test_* functions and end with run_tests.
# Each test runs under `set -e` in an empty folder, with the sanitized programs on PATH.
# shellcheck disable=SC2034  # the suites use these
ROOT=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
BUILD=${BUILD:-$ROOT/build}
CASES=$ROOT/tests/oracle/cases
DEMO=$ROOT/pipelines/demo
SHARED_DATA=${SHARED_DATA:-$ROOT/../shared/data}
PATH=$BUILD/sanitized/bin:$BUILD/tools:$PATH
# Jobs ask the desktop not to suspend, and tests must not.
export DBUS_SYSTEM_BUS_ADDRESS=unix:path=/nonexistent DBUS_SESSION_BUS_ADDRESS=unix:path=/nonexistent
export SHELL=$BASH # script(1) runs its command there, and the tests quote for bash
unset LAZYLORA_MODEL_DIR LAZYLORA_TRUNK_DIR LAZYLORA_FAST_SCRATCH_DIR

# For tests that the sanitizers would make too slow, or whose memory they would distort.
use_optimised_build() { PATH=$BUILD/bin:$PATH; }

# For Parquet and Arrow.
use_pyarrow() { PATH=$BUILD/pyarrow/bin:$PATH; }

fail() {
    echo "$*" >&2
    exit 1
}

skip() {
    echo "$*"
    exit 77
}

need_shared_data() { [[ -d $SHARED_DATA ]] || skip "../shared/data is not here"; }

same() { [[ $1 == "$2" ]] || fail "expected '$2', got '$1'"; }

# refused STATUS PATTERN COMMAND...: it exits with STATUS and its message matches PATTERN.
refused() {
    local wanted=$1 pattern=$2 status=0
    shift 2
    "$@" >refused.out 2>refused.err || status=$?
    ((status == wanted)) || fail "'$*' exited with $status, not $wanted: $(cat refused.err)"
    grep -Eq -- "$pattern" refused.err || fail "'$*' did not say /$pattern/: $(cat refused.err)"
}

# eventually COMMAND...: it succeeds within 30 seconds.
eventually() {
    for _ in {1..600}; do
        "$@" && return
        sleep 0.05
    done
    fail "'$*' never held"
}

# TEST=pattern in the environment picks tests by name.
run_tests() {
    local name folder temporary status
    for name in $(compgen -A function test_ | grep -E -- "${TEST-}"); do
        folder=$(mktemp -d) temporary=$(mktemp -d -p "${TMPDIR:-/var/tmp}")
        chmod 1777 "$temporary" # some tests run as another user
        (
            set -eEo pipefail
            trap 'echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR
            cd "$folder"
            export XDG_STATE_HOME=$folder.state # where train keeps its key
            TMPDIR=$temporary "$name"           # where a stopped eval keeps its work
        ) >"$folder.log" 2>&1 </dev/null
        status=$?
        case $status in
        0) echo "ok $name" ;;
        77) echo "ok $name # SKIP $(tail -n 1 "$folder.log")" ;;
        *) echo "not ok $name" && tail -n 40 "$folder.log" | sed 's/^/# /' ;;
        esac
        chmod -R u+rwX "$folder"
        rm -rf "$folder" "$folder.log" "$folder.state" "$temporary"
    done
}
