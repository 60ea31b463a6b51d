"""Cuts the power under a job, on a simulated disk, and starts the job again on what is left.

    python3 tests/power/cut.py BUILD_DIR [JOB...] [--sample N] [--seed N] [--each-sync]

The power goes just before each sync, and after the end: a cut between two syncs can leave nothing that the
later of those cannot. At each such point, every fate in disk.py is tried.
"""

import argparse
import json
import random
import sys
import tempfile
import time

from disk import FATES, write_tree
from jobs import JOBS
from trial import Trial, files_of, kind_of, lines_of, matching

CURVES = "**/logs/*.jsonl", "**/tensorboard/**/*"


def layers_lost(trial, index, files, restarted):
    """Of those that took long enough to be synced, and were done before the cut."""
    reported = [(at, json.loads(event.detail[1])) for at, event in enumerate(trial.events) if event.kind == "write" and event.path.endswith("timeline.jsonl")]
    timeline = [line for content in matching(files, ["**/timeline.jsonl"]).values() for line in lines_of(content)]
    again = sum(line["time"] >= restarted for line in timeline)
    return sum(line["seconds"] > 1 for at, line in reported[max(0, len(reported) - again) :] if at < index)


def fault_of(trial, index, tree):
    """None if all is well."""
    files = files_of(tree)
    if fault := trial.fault_at_any_time(files):
        return fault
    has_curves = all(files.get(path) == content for path, content in matching(trial.last_files, CURVES).items() if content)
    if index == len(trial.events) and (trial.outcome(files) != trial.expected or not has_curves):
        return "the job had ended, but its results are not all there"
    write_tree(trial.root, tree)
    restarted = time.time()
    done = trial.run(trial.command)
    if not trial.has_ended(done, files):
        return f"status {done.returncode}: {done.stderr.strip().splitlines()[-2:]}"
    files = trial.files()
    if trial.job.slow_layers and (lost := layers_lost(trial, index, files, restarted)) > 1:
        return f"{lost} layers are redone"
    return trial.fault_at_the_end(files)


def faults(trial, chosen, seed, without=None):
    """For each different state that a chosen cut leaves: where, and what is wrong with it."""
    seen = set()
    for index, disk in trial.cuts(without):
        for fate in FATES:
            if not chosen(index, fate):
                continue
            tree = disk.after_cut(fate, random.Random(f"{seed} {index} {fate}"))
            state = hash((frozenset(files_of(tree).items()), index == len(trial.events)))
            if state not in seen:
                seen.add(state)
                place = f"before the sync of {trial.events[index].path}" if index < len(trial.events) else "after the end"
                yield f"{place}, at call {index}, leaving {fate}", fault_of(trial, index, tree)


def check_cuts(name, trial, given):
    cuts = [(index, fate) for index, _ in trial.cuts() for fate in FATES]
    chosen = set(random.Random(given.seed).sample(cuts, min(given.sample, len(cuts))) if given.sample else cuts)
    chosen.add((len(trial.events), "nothing"))
    states = failures = 0
    for place, fault in faults(trial, lambda *cut: cut in chosen, given.seed):
        states += 1
        if fault:
            failures += 1
            print(f"# {name}, {place}: {fault}", flush=True)
    print(f"{'not ok' if failures else 'ok'} {name}: {len(trial.events)} calls, {len(cuts) // len(FATES)} cut points, {states} states, {failures} failed", flush=True)
    return not failures


def check_each_sync(name, trial, given):
    """Leaves each kind out of the record, and tries the cuts soon after where it was."""
    syncs = [(index, kind_of(event.path)) for index, event in enumerate(trial.events) if event.kind == "sync"]
    points = [index for index, _ in trial.cuts()]
    for kind in dict.fromkeys(kind for _, kind in syncs):
        near = {later for at, (_, own) in enumerate(syncs) if own == kind for later in points[at + 1 : at + 4]} | {points[-1]}
        cuts = faults(trial, lambda index, _, near=near: index in near, given.seed, kind)
        fault = next((f"{fault} ({place})" for place, fault in cuts if fault), "no cut shows it")
        print(f"ok {name} without the sync of {kind}: {fault}", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build")
    parser.add_argument("jobs", nargs="*", help=" ".join(JOBS))
    parser.add_argument("--sample", type=int, help="try only so many cuts of each job")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--each-sync", action="store_true", help="show what goes wrong without each sync")
    given = parser.parse_args()
    results = []
    for name in given.jobs or JOBS:
        with tempfile.TemporaryDirectory() as work:
            trial = Trial(given.build, JOBS[name], work)
            results.append((check_each_sync if given.each_sync else check_cuts)(name, trial, given))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
