"""Cuts the power under a job, on a simulated disk, and starts the job again on what is left.

    python3 tests/power/cut.py BUILD_DIR [JOB...] [--sample N] [--seed N] [--after-kill]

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
from record import events_of
from trial import Trial, files_of, lines_of, matching

LOST = "the job had ended, but its results are not all there"
BESIDE_RESULTS = "**/logs/*.jsonl", "**/tensorboard/**/*", "**/checkpoints/**/*", "**/best/*", "**/data/*.tokens", "state/*/key", "**/run.json", "**/trace.json"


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
        return LOST
    write_tree(trial.root, tree)
    restarted = time.time()
    done = trial.run(trial.command)
    if not trial.has_ended(done, files):
        return f"status {done.returncode}: {done.stderr.strip().splitlines()[-2:]}"
    files = trial.files()
    if trial.job.slow_layers and (lost := layers_lost(trial, index, files, restarted)) > 1:
        return f"{lost} layers are redone"
    return trial.fault_at_the_end(files)


def states(trial, cuts, chosen, seed, seen):
    """Each state that a chosen cut leaves and that is not yet `seen`, and where it arises."""
    for index, disk in cuts:
        for fate in FATES:
            if not chosen(index, fate):
                continue
            tree = disk.after_cut(fate, random.Random(f"{seed} {index} {fate}"))
            state = hash((frozenset(files_of(tree).items()), index == len(trial.events)))
            if state not in seen:
                seen.add(state)
                place = f"before the sync of {trial.events[index].path}" if index < len(trial.events) else "after the end"
                yield f"{place}, at call {index}, leaving {fate}", index, tree


def check_cuts(name, trial, given):
    cuts = [(index, fate) for index, _ in trial.cuts() for fate in FATES]
    chosen = set(random.Random(given.seed).sample(cuts, min(given.sample, len(cuts))) if given.sample else cuts)
    chosen.add((len(trial.events), "nothing"))
    seen, failures = set(), 0
    for place, index, tree in states(trial, trial.cuts(), lambda *cut: cut in chosen, given.seed, seen):
        if fault := fault_of(trial, index, tree):
            failures += 1
            print(f"# {name}, {place}: {fault}", flush=True)
    print(f"{'not ok' if failures else 'ok'} {name}: {len(trial.events)} calls, {len(cuts) // len(FATES)} cut points, {len(seen)} states, {failures} failed", flush=True)
    return not failures


def start_after_kill(trial, disk):
    """Runs the job on all that a killed one wrote. Gives how it ended, whether well, and its calls."""
    tree = disk.after_cut("everything", None)
    write_tree(trial.root, tree)
    done = trial.run(trial.command, trial.watching)
    return done, trial.has_ended(done, files_of(tree)), events_of(trial.calls, trial.root)


def fault_of_second_start(trial, killed_at, disk, events):
    """It finds what the first left unsynced, and may take that for safe."""
    disk = copy.deepcopy(disk)
    for index, event in enumerate(events, killed_at):
        if event.kind == "sync" and (fault := trial.fault_at_any_time(files_of(disk.after_cut("names without data", None)))):
            return fault
        disk.take(index, event._replace(began=killed_at + event.began))
    return None if has_results(trial, files_of(disk.after_cut("nothing", None)), trial.files()) else LOST


def fault_after_kill(trial, killed_at, disk):
    done, has_ended, events = start_after_kill(trial, disk)
    if not has_ended:
        return f"status {done.returncode}: {done.stderr.strip().splitlines()[-2:]}"
    return fault_of_second_start(trial, killed_at, disk, events) if done.returncode == 0 else None


def check_after_kills(name, trial, given):
    points = [index for index, _ in trial.cuts()][:-1]
    chosen = random.Random(given.seed).sample(points, min(given.sample or len(points), len(points)))
    failures = 0
    for index, disk in trial.cuts():
        if index in chosen and (fault := fault_after_kill(trial, index, disk)):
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
    parser.add_argument("--after-kill", action="store_true", help="kill the job before each sync, and cut the power under its next start")
    given = parser.parse_args()
    results = []
    for name in given.jobs or JOBS:
        with tempfile.TemporaryDirectory() as work:
            trial = Trial(given.build, JOBS[name], work)
            results.append((check_after_kills if given.after_kill else check_cuts)(name, trial, given))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
