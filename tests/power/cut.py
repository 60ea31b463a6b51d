"""Cuts the power under a job, on a simulated disk, and starts the job again on what is left.

    python3 tests/power/cut.py BUILD_DIR [JOB...] [--sample N] [--seed N] [--each-sync]

The power goes just before each sync, and after the end: a cut between two syncs can leave nothing that the
later of those cannot. At each such point, every fate in disk.py is tried.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from disk import FATES, Disk, read_tree, write_tree
from jobs import JOBS
from record import record

USERS_FILE = "notes.txt", b"mine\n"
FIGURES = "step", "loss", "grad_norm", "lr", "tokens"
SLOW_LAYERS = ["--reader", "lazylora-mock-reader --delay 1.1", "--read-depth", 64]


def files_of(tree, prefix=""):
    found = {}
    for name, child in tree.items():
        found |= files_of(child, f"{prefix}{name}/") if isinstance(child, dict) else {prefix + name: child}
    return found


def matching(files, patterns):
    wanted = "|".join(re.escape(pattern).replace(r"\*\*/", "(.*/)?").replace(r"\*", r"(?!\.)[^/]*") for pattern in patterns)
    return {path: content for path, content in files.items() if re.fullmatch(wanted, path) and "partial" not in path}


def lines_of(content):
    return [json.loads(line) for line in content.splitlines()]


def kind_of_sync(event):
    return re.sub(r"#?\d+|[0-9a-f]{16}", "N", event.path)


class Trial:
    def __init__(self, build, job, work):
        self.job, self.root = job, Path(work).resolve() / "disk"
        self.environment = os.environ | {"PATH": f"{Path(build).resolve()}/bin:{os.environ['PATH']}", "XDG_STATE_HOME": f"{self.root}/state"}
        self.environment |= {"DBUS_SYSTEM_BUS_ADDRESS": "unix:path=/nonexistent", "DBUS_SESSION_BUS_ADDRESS": "unix:path=/nonexistent"}
        write_tree(self.root, dict([USERS_FILE]))
        if job.before:
            assert self.run(job.before).returncode == 0
        self.start = read_tree(self.root)
        command = [*job.command, *(self.slowing() if job.slow_layers else [])]
        self.events = record(["lazylora", *map(str, command)], self.root, self.environment)
        files = files_of(read_tree(self.root))
        self.expected = self.outcome(files)
        assert self.expected[0], "the job has none of its outputs"
        self.versions, disk = set(), None
        for _, disk in self.cuts():
            self.versions |= set(matching(files_of(disk.after_cut("everything", None)), job.outputs).items())
        assert files_of(disk.after_cut("everything", None)) == files, "the record does not add up to the real files"

    def run(self, command):
        return subprocess.run(["lazylora", *map(str, command)], cwd=self.root, env=self.environment, capture_output=True, text=True, check=False, timeout=300)

    def slowing(self):
        """Every layer waits for a read of its own."""
        plan = json.loads(self.run(["plan", *self.job.command[1:], "--json"]).stdout)
        write_tree(self.root, self.start)
        self.job.command = [*self.job.command, "--memory", f"{plan['memory_bytes'] - plan['pool_bytes'] * 4 // 5}B"]
        return [*self.job.command[-2:], *SLOW_LAYERS]

    def outcome(self, files):
        logs = matching(files, self.job.logs)
        figures = {path: [[line.get(key) for key in FIGURES] for line in lines_of(content)] for path, content in logs.items()}
        return matching(files, self.job.outputs), {path: lines for path, lines in figures.items() if lines}

    def cuts(self, without=None):
        disk = Disk(self.start)
        for index, event in enumerate(self.events):
            if event.kind == "sync":
                yield index, disk
            if event.kind != "sync" or kind_of_sync(event) != without:
                disk.take(index, event)
        yield len(self.events), disk

    def layers_lost(self, index, files, restarted):
        """Of those that took long enough to be synced, and were done before the cut."""
        reported = [(at, json.loads(event.detail[1])) for at, event in enumerate(self.events) if event.kind == "write" and event.path.endswith("timeline.jsonl")]
        timeline = [line for content in matching(files, ["**/timeline.jsonl"]).values() for line in lines_of(content)]
        again = sum(line["time"] >= restarted for line in timeline)
        return sum(line["seconds"] > 1 for at, line in reported[max(0, len(reported) - again) :] if at < index)

    def fault_of(self, index, tree):
        """None if all is well."""
        files = files_of(tree)
        for path, content in matching(files, self.job.outputs).items():
            if (path, content) not in self.versions:
                return f"{path} is there, but not whole"
        is_whole = matching(files, self.job.outputs) == self.expected[0]
        if index == len(self.events) and (not is_whole or self.outcome(files) != self.expected):
            return "the job had ended, but its results are not all there"
        write_tree(self.root, tree)
        restarted = time.time()
        done = self.run(self.job.command)
        if done.returncode and not (is_whole and "exists" in done.stderr):
            return f"status {done.returncode}: {done.stderr.strip().splitlines()[-2:]}"
        files = files_of(read_tree(self.root))
        if self.outcome(files) != self.expected:
            return "it ends in other bits"
        if files.get(USERS_FILE[0]) != USERS_FILE[1]:
            return "the user's file has changed"
        if self.job.slow_layers and (lost := self.layers_lost(index, files, restarted)) > 1:
            return f"{lost} layers are redone"
        return None

    def faults(self, chosen, seed, without=None):
        """For each different state that a chosen cut leaves: where, and what is wrong with it."""
        seen = set()
        for index, disk in self.cuts(without):
            for fate in FATES:
                if not chosen(index, fate):
                    continue
                tree = disk.after_cut(fate, random.Random(f"{seed} {index} {fate}"))
                state = hash((frozenset(files_of(tree).items()), index == len(self.events)))
                if state not in seen:
                    seen.add(state)
                    place = f"before the sync of {self.events[index].path}" if index < len(self.events) else "after the end"
                    yield f"{place}, at call {index}, leaving {fate}", self.fault_of(index, tree)


def check_cuts(name, trial, given):
    cuts = [(index, fate) for index, _ in trial.cuts() for fate in FATES]
    chosen = set(random.Random(given.seed).sample(cuts, min(given.sample, len(cuts))) if given.sample else cuts)
    chosen.add((len(trial.events), "nothing"))
    states = failures = 0
    for place, fault in trial.faults(lambda *cut: cut in chosen, given.seed):
        states += 1
        if fault:
            failures += 1
            print(f"# {name}, {place}: {fault}", flush=True)
    print(f"{'not ok' if failures else 'ok'} {name}: {len(trial.events)} calls, {len(cuts) // len(FATES)} cut points, {states} states, {failures} failed", flush=True)
    return not failures


def check_each_sync(name, trial, given):
    """Leaves each kind out of the record, and tries the cuts soon after where it was."""
    syncs = [(index, kind_of_sync(event)) for index, event in enumerate(trial.events) if event.kind == "sync"]
    points = [index for index, _ in trial.cuts()]
    for kind in dict.fromkeys(kind for _, kind in syncs):
        near = {later for at, (_, own) in enumerate(syncs) if own == kind for later in points[at + 1 : at + 4]} | {points[-1]}
        cuts = trial.faults(lambda index, _, near=near: index in near, given.seed, kind)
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
