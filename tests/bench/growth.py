"""With ten times the rows, steps, shards or traced tokens, time and memory may grow tenfold and no more.

growth.py BUILD_DIR
"""

import json
import random
import re
import resource
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

DEMO = Path(__file__).resolve().parents[2] / "pipelines/demo"
MODEL = ["--model", DEMO / "model"]
MOST_GROWTH = 12  # ten, and the machine's noise


def write_rows(work, count):
    rows = [json.loads(line) for line in (DEMO / "train.jsonl").read_text().splitlines()]
    lines = (json.dumps(random.choice(rows) | {"input": f"number {number}"}) + "\n" for number in range(count))
    (work / "rows.jsonl").write_text("".join(lines))
    return ["--data", work / "rows.jsonl"]


def rows(work, count):
    data = write_rows(work, count)
    yield "train", *MODEL, *data, "--eval-data", DEMO / "heldout.jsonl", "--allow-overlap", "--steps", 1, "--run", work / "run"
    yield "split", *MODEL, *data, "--out", work / "sets"


def steps(work, count):
    command = "train", *MODEL, *write_rows(work, 100), "--batch-tokens", 64, "--drop-long-rows", "--rank", 1, "--threads", 1, "--run", work / "run"
    yield *command, "--steps", count
    yield "resume", work / "run", "--steps", count + 1
    yield "status", work / "run"
    yield "report", work / "run"


def tensors_of(shard):
    content = shard.read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    for name, entry in json.loads(content[8:start]).items():
        if name != "__metadata__":
            yield name, entry, content[start + entry["data_offsets"][0] : start + entry["data_offsets"][1]]


def shards(work, count):
    """The same tensors in ever more files."""
    model = shutil.copytree(DEMO / "model", work / "model", ignore=shutil.ignore_patterns("model*", "SHA256SUMS"))
    tensors = [tensor for shard in sorted(DEMO.glob("model/*.safetensors")) for tensor in tensors_of(shard)]
    for number in range(count):
        header, data = {}, b""
        for name, entry, values in tensors[number * len(tensors) // count : (number + 1) * len(tensors) // count]:
            header[name] = entry | {"data_offsets": [len(data), len(data) + len(values)]}
            data += values
        text = json.dumps(header).encode()
        (model / f"model-{number + 1:05}-of-{count:05}.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    yield "check", "--model", model
    yield "train", "--model", model, *write_rows(work, 100), "--steps", 1, "--run", work / "run"


def traced_rows(work, count):
    yield "trace", *MODEL, *write_rows(work, count), "--memory", "500M", "--out", work / "trace"
    yield "analyze", work / "trace"
    yield "report", work / "trace", "--out", work / "report.html"


def processor_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(build, job, count):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as work:
        for command in job(Path(work), count):
            words, began = [f"{build}/tools/peak-memory", "1000", f"{build}/bin/lazylora", *map(str, command)], processor_seconds()
            done = subprocess.run(words, check=False, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            yield command[0], processor_seconds() - began, int(re.findall(r"peak\D*(\d+)", done.stderr)[-1]) / 1e6


def main(build):
    failures = 0
    for job, usual in (rows, 50_000), (steps, 100), (shards, 60), (traced_rows, 300):
        small, large = (list(measure(build, job, count)) for count in (usual, 10 * usual))
        for (name, seconds, memory), (_, more_seconds, more_memory) in zip(small, large):
            holds = more_seconds <= MOST_GROWTH * seconds and more_memory <= MOST_GROWTH * memory
            failures += not holds
            print(f"{'ok' if holds else 'not ok'} {name} with {usual} and {10 * usual} {job.__name__.replace('_', ' ')}:", end=" ")
            print(f"{seconds:.2f} and {more_seconds:.2f} s of processor time, {memory:.0f} and {more_memory:.0f} MB", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    random.seed(0)
    sys.exit(main(sys.argv[1]))
