"""Cuts the power under a job, on a simulated disk, and starts the job again on what is left.

    python3 tests/power/cut.py BUILD_DIR [JOB...] [--sample N] [--seed N] [--each-sync | --after-kill]

The power goes just before each sync, and after the end: a cut between two syncs can leave nothing that the
later of those cannot. At each such point, every fate in disk.py is tried.
"""

import argparse
import copy
import json
import random
import sys
import tempfile
import time

from disk import FATES, write_tree
from jobs import JOBS
from record import events_of, watching
from trial import Trial, files_of, kind_of, lines_of, matching

BESIDE_RESULTS = "**/logs/*.jsonl", "**/tensorboard/**/*", "**/checkpoints/**/*", "**/best/*", "**/data/*", "**/run.json", "**/trace.json"


def layers_lost(trial, index, files, restarted):
    """Of those that took long enough to be synced, and were done before the cut."""
    reported = [(at, json.loads(event.detail[1])) for at, event in enumerate(trial.events) if event.kind == "write" and event.path.endswith("timeline.jsonl")]
    timeline = [line for content in matching(files, ["**/timeline.jsonl"]).values() for line in lines_of(content)]
    again = sum(line["time"] >= restarted for line in timeline)
    return sum(line["seconds"] > 1 for at, line in reported[max(0, len(reported) - again) :] if at < index)


def has_results(trial, files, ended_files):
    has_rest = all(files.get(path) == content for path, content in matching(ended_files, BESIDE_RESULTS).items() if content)
    return has_rest and trial.outcome(files) == trial.expected


def fault_of(trial, index, tree):
    """None if all is well."""
    files = files_of(tree)
    if fault := trial.fault_at_any_time(files):
        return fault
    if index == len(trial.events) and not has_results(trial, files, trial.last_files):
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


def fault_after_kill(trial, killed_at, disk):
    """The second start finds what the first left unsynced, and may take it for safe."""
    tree = disk.after_cut("everything", None)
    write_tree(trial.root, tree)
    done = trial.run(trial.command, watching(trial.calls))
    if not trial.has_ended(done, files_of(tree)):
        return f"status {done.returncode}: {done.stderr.strip().splitlines()[-2:]}"
    for index, event in enumerate(events_of(trial.calls, trial.root), killed_at):
        if event.kind == "sync" and (fault := trial.fault_at_any_time(files_of(disk.after_cut("names without data", None)))):
            return fault
        disk.take(index, event._replace(began=event.began + killed_at))
    if done.returncode == 0 and not has_results(trial, files_of(disk.after_cut("nothing", None)), trial.files()):
        return "the job had ended, but its results are not all there"
    return None


def check_after_kills(name, trial, given):
    points = [index for index, _ in trial.cuts()][:-1]
    chosen = random.Random(given.seed).sample(points, min(given.sample or len(points), len(points)))
    failures = 0
    for index, disk in trial.cuts():
        if index in chosen and (fault := fault_after_kill(trial, index, copy.deepcopy(disk))):
            failures += 1
            print(f"# {name}, killed before the sync of {trial.events[index].path}, at call {index}: {fault}", flush=True)
    print(f"{'not ok' if failures else 'ok'} {name}: {len(chosen)} kills, {failures} failed", flush=True)
    return not failures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build")
    parser.add_argument("jobs", nargs="*", help=" ".join(JOBS))
    parser.add_argument("--sample", type=int, help="try only so many cuts of each job")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--each-sync", dest="check", action="store_const", const=check_each_sync, help="show what goes wrong without each sync")
    parser.add_argument("--after-kill", dest="check", action="store_const", const=check_after_kills, help="kill the job before each sync, and cut the power under its next start")
    given = parser.parse_args()
    results = []
    for name in given.jobs or JOBS:
        with tempfile.TemporaryDirectory() as work:
            trial = Trial(given.build, JOBS[name], work)
            results.append((given.check or check_cuts)(name, trial, given))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
