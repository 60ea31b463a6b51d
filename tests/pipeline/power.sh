#!/usr/bin/env bash
# A sample of the power cuts and of the fault campaign in tests/power/.
source "$(dirname "$0")/../harness.sh"

cut() { python3 "$ROOT/tests/power/cut.py" "$BUILD" "$@"; }

need_strace() { strace -o /dev/null true || skip "strace may not run here"; }

test_every_cut_under_a_short_command() {
    need_strace
    cut split export trunk dump publish convert gradcheck
}

test_a_second_start_syncs_the_folders_that_a_killed_one_made() {
    need_strace
    cut trunk dump --after-kill
}

test_some_cuts_under_the_others() {
    need_strace
    cut adamw orthogonal kto cache trace eval --sample 5
}

test_a_finished_run_drops_the_notes_that_a_cut_brought_back() {
    local train=(lazylora train --model "$CASES/small/model" --data "$CASES/small/data.jsonl" --steps 1 --run run)
    "${train[@]}"
    find run -type f | sort >before
    echo stale | tee run/{status.json.partial,routing.spool,logs/failure.txt}
    "${train[@]}"
    find run -type f | sort | diff before -
}

# The run may have been killed between writing a held-out loss and syncing it.
test_a_run_syncs_the_lines_that_it_finds_before_it_adds_any() {
    need_strace
    use_optimised_build
    lazylora train --model "$CASES/small/model" --{,eval-}data="$CASES/small/data.jsonl" --allow-overlap --steps 1 \
        --layers 2-3 --run run
    strace -f -y -o calls -e trace=write,pwrite64,fdatasync lazylora resume run --steps 2
    grep -m 1 'run/eval\.jsonl>' calls | grep fdatasync
    grep 'fdatasync.*/fill\.jsonl>' calls
}

# These seeds start it while the first syncs the signing key, and before an export has its lock.
test_a_second_copy_neither_waits_for_the_first_nor_wastes_its_work() {
    need_strace
    for seed in 70 962; do python3 "$ROOT/tests/power/campaign.py" "$BUILD" $seed $seed; done
}

# These seeds fail the read of a note that a cut has left as zeros, and of a seal in a trace's spool.
test_a_failed_read_is_not_blamed_on_the_file() {
    need_strace
    for seed in 3487 3795; do python3 "$ROOT/tests/power/campaign.py" "$BUILD" $seed $seed; done
}

test_the_simulator_notices_a_missing_sync() {
    need_strace
    python3 "$ROOT/tests/power/each_sync.py" "$BUILD" dump >found
    grep -q '^needed: proto/util/files.c:.* new/dump is there, but not whole' found
    grep -q '^needed: proto/util/files.c:.* the job had ended, but its results are not all there' found
}

test_two_seeds_of_the_campaign_for_each_job() {
    need_strace
    python3 "$ROOT/tests/power/campaign.py" "$BUILD" 0 43 | tee results
    grep -Eq ': [1-9][0-9]{2} faults struck, 0 seeds failed' results
}

run_tests
