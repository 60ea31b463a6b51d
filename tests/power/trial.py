"""A job, its undisturbed run, and what must hold after any disturbance."""

import json
import os
import re
import subprocess
from pathlib import Path

from disk import Disk, read_tree, write_tree
from record import events_of, watching

USERS_FILE = "notes.txt", b"mine\n"
FIGURES = "step", "loss", "grad_norm", "lr", "tokens"
ANSWERS = rb'"loss": ?[\d.]+|"ids": ?\[[^]]*]|"spellings"'
RECORDS = r"/failures\.log$|/evaluations/[^/]*\.json$"  # of which a disturbed job rightly has more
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


def kind_of(path):
    """A pattern that leaves out the numbers in it."""
    return re.sub(r"[0-9a-f]{16}|\d+", "*", path)


class Trial:
    def __init__(self, build, job, work, is_slowed=True, with_stacks=False):
        self.job, self.build, self.work = job, Path(build).resolve(), Path(work).resolve()
        self.root, self.calls = self.work / "disk", self.work / "calls"
        self.watching = watching(self.calls) + ["-E", f"LD_PRELOAD={self.build}/tools/sync_stacks"] * with_stacks
        self.environment = os.environ | {"PATH": f"{self.build}/bin:{os.environ['PATH']}", "XDG_STATE_HOME": f"{self.root}/state", "XDG_RUNTIME_DIR": str(self.work)}
        self.environment |= {"XDG_CACHE_HOME": f"{self.root}/cache", "DBUS_SYSTEM_BUS_ADDRESS": "unix:path=/nonexistent", "DBUS_SESSION_BUS_ADDRESS": "unix:path=/nonexistent"}
        self.versions = set()  # of the outputs, all that an undisturbed job ever shows
        write_tree(self.root, dict([USERS_FILE]) | job.inputs)
        if job.before:
            self.record(job.before)
        self.start = read_tree(self.root)
        self.command = [*job.command, *(self.little_memory() if job.slow_layers else [])]
        self.record([*self.command, *(SLOW_LAYERS if job.slow_layers and is_slowed else [])])
        self.expected = self.outcome(self.last_files)
        assert self.expected[0] and (self.expected[2] or not job.answers), "the job lacks its outputs"

    def record(self, command):
        self.start, disk = read_tree(self.root), None
        done = self.run(command, self.watching)
        assert done.returncode == 0, done.stderr
        self.events, self.last_files = events_of(self.calls, self.root), self.files()
        for _, disk in self.cuts():
            self.versions |= set(matching(files_of(disk.after_cut("everything", None)), self.job.outputs).items())
        assert files_of(disk.after_cut("everything", None)) == self.last_files, "the record does not add up to the real files"

    def run(self, command, before=()):
        words = [*before, "lazylora", *map(str, command)]
        return subprocess.run(words, cwd=self.root, env=self.environment, capture_output=True, text=True, check=False, timeout=300)

    def files(self):
        return files_of(read_tree(self.root))

    def little_memory(self):
        """So that every layer waits for a read of its own."""
        plan = json.loads(self.run(["plan", *self.job.command[1:], "--json"]).stdout)
        write_tree(self.root, self.start)
        return ["--memory", f"{plan['memory_bytes'] - plan['pool_bytes'] * 4 // 5}B"]

    def outcome(self, files):
        logs = matching(files, self.job.logs)
        figures = {path: [[line.get(key) for key in FIGURES] for line in lines_of(content)] for path, content in logs.items()}
        answers = {found for content in matching(files, self.job.answers).values() for found in re.findall(ANSWERS, content)}
        return matching(files, self.job.outputs), {path: lines for path, lines in figures.items() if lines}, answers

    def cuts(self, is_left_out=lambda _: False):
        disk = Disk(self.start)
        for index, event in enumerate(self.events):
            if event.kind == "sync":
                yield index, disk
            if event.kind != "sync" or not is_left_out(event):
                disk.take(index, event)
        yield len(self.events), disk

    def is_whole(self, files):
        return matching(files, self.job.outputs) == self.expected[0]

    def has_ended(self, done, files_before):
        """On a full disk, eval only prints. A command that finds its own whole output may refuse to replace it."""
        return (done.returncode == 0 and "is not kept in its run" not in done.stderr) or (self.is_whole(files_before) and "exists" in done.stderr)

    def fault_at_any_time(self, files):
        """None if all is well."""
        for path, content in matching(files, self.job.outputs).items():
            if (path, content) not in self.versions:
                return f"{path} is there, but not whole"
        return None if files.get(USERS_FILE[0]) == USERS_FILE[1] else "the user's file has changed"

    def fault_at_the_end(self, files):
        if self.outcome(files) != self.expected:
            return "it ends in other bits"
        litter = {kind_of(path) for path, content in files.items() if content and not re.search(RECORDS, path)} - {kind_of(path) for path in self.last_files}
        return f"it leaves {min(litter)} behind" if litter else self.fault_at_any_time(files)
