"""The fault campaign: each seed starts a job again and again, each time with a fault, until the job ends.

    python3 tests/power/campaign.py BUILD_DIR FIRST_SEED LAST_SEED [--job NAME]

A seed fixes the job, its faults, and the call at which each strikes. It must end as an undisturbed job does.
"""

import argparse
import contextlib
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from disk import FATES, Disk, read_tree, write_tree
from jobs import CAMPAIGN_JOBS
from record import events_of, watching
from trial import Trial, files_of, kind_of

# Those that stop a job, with their weights, and those that it should outlive.
STOPPING = {"power_cut": 5, "crash": 2, "full_disk": 3, "kill": 3, "interrupt": 1, "damage": 1}
PASSING = "read_error", "disk_away", "clock_jump", "second_copy"
MOST_STOPS = 6
PATIENCE_SECONDS = 60
YEAR = 365 * 86400


class Failure(Exception):
    pass


def require(holds, otherwise):
    if not holds:
        raise Failure(otherwise)


def processes_in(folder):
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with contextlib.suppress(OSError):
            if os.readlink(link) == str(folder):
                found.append(int(link.parent.name))
    return sorted(found)


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        require(time.monotonic() < deadline, what)
        time.sleep(0.01)


class Story:
    """Each fault is a method that runs the command once, and says whether the fault has struck."""

    def __init__(self, trial, seed):
        self.trial, self.random, self.witness = trial, random.Random(seed), trial.work / "witness"
        self.struck, self.done, self.job = [], None, None
        self.unsynced = []  # the calls of a run that has died, since the tree in `self.lasting`
        self.lasting, self.is_recorded = trial.start, False
        writes = (event for event in trial.events if event.kind in ("sync", "rename") or (event.kind == "write" and event.detail[0] is not None))
        self.writes = Counter(kind_of(event.path) for event in writes)

    def start(self, tool=None, before=(), **variables):
        self.witness.unlink(missing_ok=True)
        words = [*(watching(self.trial.calls) if self.is_recorded else []), *before, "env", "--default-signal"]
        if tool:
            words += [f"LD_PRELOAD={self.trial.build}/tools/{tool}", f"FAULT_WITNESS={self.witness}"]
            words += [f"FAULT_{name.upper()}={value}" for name, value in variables.items()]
        with open(self.trial.work / "said", "w") as said:
            words += ["lazylora", *map(str, self.trial.command)]
            self.job = subprocess.Popen(words, cwd=self.trial.root, env=self.trial.environment, stdout=subprocess.DEVNULL, stderr=said, start_new_session=True)

    def aim_at_a_write(self, kind, **more):
        """Each stop leaves less to do, so later faults come sooner."""
        files = self.random.choices(list(self.writes), [count**0.5 for count in self.writes.values()])[0]
        after = self.random.randrange(self.writes[files]) // (1 + len(self.struck))
        self.start("faulty_writes", kind=kind, files=os.path.normpath(self.trial.root / files) + "*", after=after, **more)

    def aim_at_a_read(self, files, **more):
        self.start("faulty_read", [self.trial.build / "tools/without_io_uring"], files=files, after=int(40 ** self.random.random()) - 1, **more)

    def await_strike(self):
        wait_until(lambda: self.witness.exists() or self.job.poll() is not None, "it hangs")
        return self.witness.exists()

    def release(self):
        self.witness.write_text("go on")

    def await_end(self):
        wait_until(lambda: self.job.poll() is not None, "it hangs")
        wait_until(lambda: not processes_in(self.trial.root), "a process lives on")
        self.done = subprocess.CompletedProcess([], self.job.returncode, "", (self.trial.work / "said").read_text(errors="replace"))
        return self.witness.exists()

    def must_end(self, *or_says):
        said = self.done.stderr
        require(self.trial.has_ended(self.done, self.files_before) or any(text in said for text in or_says), f"status {self.done.returncode}: {said.strip().splitlines()[-2:]}")

    def undisturbed(self):
        self.start()
        self.await_end()
        self.must_end()

    def power_cut(self):
        """It also takes what an earlier run, which was killed, had not synced."""
        events = self.trial.events
        if self.struck:
            self.is_recorded = True
            self.undisturbed()
            events = events_of(self.trial.calls, self.trial.root)
        disk, earlier = Disk(self.lasting), len(self.unsynced)
        reached = self.random.randrange(len(events) + 1) // self.random.choice((1, 2, 8))
        for index, event in enumerate(self.unsynced + [event._replace(began=event.began + earlier) for event in events[:reached]]):
            disk.take(index, event)
        write_tree(self.trial.root, disk.after_cut(self.random.choice(list(FATES)), self.random))
        self.done = None
        return True

    def crash(self):
        self.aim_at_a_write("kill")
        return self.await_end()

    def full_disk(self):
        self.aim_at_a_write("full")
        has_struck = self.await_end()
        self.must_end("No space left on device")
        return has_struck

    def signal(self, number, to_all):
        self.aim_at_a_write("pause")
        if has_struck := self.await_strike():
            victim = -self.job.pid if to_all else self.random.choice(processes_in(self.trial.root))
            with contextlib.suppress(ProcessLookupError):
                os.kill(victim, number)
            self.release()
        self.await_end()
        return has_struck

    def kill(self):
        return self.signal(signal.SIGKILL, self.random.random() < 0.3)

    def interrupt(self):
        return self.signal(self.random.choice((signal.SIGINT, signal.SIGTERM, signal.SIGHUP)), True)

    def damage(self):
        """A kill, after which something that the job can do without is spoilt."""
        if not self.signal(signal.SIGKILL, True):
            return False
        root = self.trial.root
        spare = [*root.glob("**/scratch/**/*"), *root.glob("fast/**/*")]
        for kept in root.glob("runs/run/checkpoints"):
            steps = sorted(kept.glob("step-??????"))
            spare += [*steps[-1].glob("*.safetensors"), *steps[-1].glob("*.state")] if len(steps) > 1 and not (kept.parent / "finished").exists() else []
        if not (spare := sorted(path for path in spare if path.is_file() and path.stat().st_size)):
            return True
        path, how = self.random.choice(spare), self.random.random()
        content = bytearray(path.read_bytes())
        content[self.random.randrange(len(content))] ^= 255
        path.write_bytes(content[: len(content) // 2] if how < 0.2 else content)
        if how > 0.8 and "checkpoints" not in path.parts:
            shutil.rmtree(path.parent)
        return True

    def read_error(self):
        self.aim_at_a_read(self.random.choice(("*/model/*", f"{self.trial.root}/*")))
        has_struck = self.await_end()
        self.must_end("Input/output error")
        return has_struck

    def disk_away(self):
        self.aim_at_a_read("*/model/*", kind="away")
        if self.await_strike():
            time.sleep(0.05 + self.random.random() / 4)
            self.release()
        has_struck = self.await_end()
        self.must_end("Input/output error")
        return has_struck

    def clock_jump(self):
        self.aim_at_a_write("clock", seconds=self.random.choice((-30 * YEAR, -86400, -5, 3600, 86400, 30 * YEAR)))
        has_struck = self.await_end()
        self.must_end()
        return has_struck

    def second_copy(self):
        self.aim_at_a_write("pause")
        if has_struck := self.await_strike():
            second = self.trial.run(self.trial.command)
            self.files_before = self.trial.files()
            require(self.trial.has_ended(second, self.files_before) or "another" in second.stderr, f"the second copy says {second.stderr[-300:]!r}")
            self.release()
        self.await_end()
        self.must_end(*["another"] * (has_struck and second.returncode == 0))
        return has_struck

    def keep_unsynced_calls(self, fault):
        """A call that a kill has cut short may be missing from the record, and then all counts as synced."""
        tree, calls = read_tree(self.trial.root), events_of(self.trial.calls, self.trial.root) if self.is_recorded and fault != "power_cut" else []
        disk = Disk(self.tree_before)
        for index, event in enumerate(calls):
            disk.take(index, event)
        self.lasting, self.unsynced = (self.tree_before, calls) if disk.after_cut("everything", None) == tree else (tree, [])
        return files_of(tree)

    def tell(self):
        faults = self.random.choices(list(STOPPING), STOPPING.values(), k=self.random.randint(1, MOST_STOPS))
        faults += [*self.random.sample(PASSING, 2), "undisturbed"]
        write_tree(self.trial.root, self.trial.start)
        for self.fault, following in zip(faults, [*faults[1:], None]):
            self.tree_before = read_tree(self.trial.root)
            self.files_before = files_of(self.tree_before)
            self.is_recorded = self.fault in ("crash", "full_disk") and following == "power_cut"
            if getattr(self, self.fault)():
                self.struck.append(self.fault)
            files = self.keep_unsynced_calls(self.fault)
            has_ended = self.done and self.trial.has_ended(self.done, self.files_before)
            problem = (self.trial.fault_at_the_end if has_ended else self.trial.fault_at_any_time)(files)
            require(not problem, problem)
            if has_ended:
                return


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build")
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int)
    parser.add_argument("--job", choices=CAMPAIGN_JOBS, action="append", help="take only the seeds of this job")
    given = parser.parse_args()
    trials, struck, by_job, failures = {}, Counter(), Counter(), 0
    with tempfile.TemporaryDirectory() as work:
        for seed in range(given.first, given.last + 1):
            name = list(CAMPAIGN_JOBS)[seed % len(CAMPAIGN_JOBS)]
            if name not in (given.job or CAMPAIGN_JOBS):
                continue
            if name not in trials:
                trials[name] = Trial(given.build, CAMPAIGN_JOBS[name], tempfile.mkdtemp(dir=work), is_slowed=False)
            story = Story(trials[name], seed)
            try:
                story.tell()
            except (Failure, subprocess.TimeoutExpired) as problem:
                failures += 1
                print(f"not ok seed {seed}, {name}, after {story.struck}, under {story.fault}: {problem}", flush=True)
                for process in processes_in(story.trial.root):
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(process, signal.SIGKILL)
            struck.update(story.struck)
            by_job[name] += len(story.struck)
    for counts in (struck, by_job):
        print(", ".join(f"{name} {count}" for name, count in counts.most_common()))
    print(f"seeds {given.first} to {given.last}: {struck.total()} faults struck, {failures} seeds failed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
