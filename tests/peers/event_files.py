"""Holds a run's event files to its logs, as TensorBoard's own reader gets them.

event_files.py BUILD_DIR
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy
from tensorboard.backend.event_processing import plugin_event_accumulator
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

DEMO = Path("pipelines/demo")


def lazylora(*arguments):
    subprocess.run([f"{sys.argv[1]}/bin/lazylora", *map(str, arguments)], check=True, capture_output=True)


def figures(tag, value):
    if isinstance(value, dict):
        for key, member in value.items():
            yield from figures(f"{tag}/{key}", member)
    elif not isinstance(value, (str, bool)):
        yield tag, value


def logged(run, variant=None):
    series = {}
    home = run / "variants" / variant if variant else run
    for prefix, path in ("train", home / "metrics.jsonl"), ("eval", run / "eval.jsonl"):
        for line in map(json.loads, path.read_text().splitlines()):
            step = line.pop("step")
            if line.get("name", variant) == variant:
                for tag, value in figures(prefix, {k: v for k, v in line.items() if k not in ("time", "adapter")}):
                    series.setdefault(tag, []).append((step, float(numpy.float32(value))))
    return series


def read(folder):
    reader = EventAccumulator(str(folder)).Reload()
    return {tag: [(event.step, event.value) for event in reader.Scalars(tag)] for tag in reader.Tags()["scalars"]}


def read_on(reader):
    """As a TensorBoard that has been open all the while."""
    tags = reader.Reload().Tags()["tensors"]
    return {tag: [(event.step, make_ndarray(event.tensor_proto).item()) for event in reader.Tensors(tag)] for tag in tags}


def judge(what, got, wanted):
    numbers = sum(map(len, wanted.values()))
    print(f"{'ok' if numbers and got == wanted else 'not ok'} {what}: {numbers} numbers under {len(wanted)} tags")
    return got == wanted


def main(folder):
    held_out = [folder / "a.jsonl", folder / "b.jsonl"]
    rows = (DEMO / "heldout.jsonl").read_text().splitlines(keepends=True)
    for index, path in enumerate(held_out):
        path.write_text("".join(rows[4 * index : 4 * index + 4]))
    train = ["train", "--model", DEMO / "model", "--data", DEMO / "train.jsonl", "--eval-data", *held_out]
    train += ["--eval-every", 1, "--batch-tokens", 256, "--threads", 1, "--steps", 4, "--keep", 4]

    run = folder / "run"
    lazylora(*train, "--run", run)
    watcher = plugin_event_accumulator.EventAccumulator(str(run / "tensorboard"))
    results = [judge("a run", read(run / "tensorboard"), logged(run)), judge("watched", read_on(watcher), logged(run))]

    (run / "finished").unlink()
    for step in 3, 4:
        shutil.rmtree(run / f"checkpoints/step-{step:06}")
    lazylora("resume", run)
    results.append(judge("two steps done again", read(run / "tensorboard"), logged(run)))
    results.append(judge("two steps done again, watched", read_on(watcher), logged(run)))

    run = folder / "variants"
    lazylora(*train, "--optimizer", "orthogonal", "--variant", "wild:lr=1", "--variant", "calm:lr=0.001", "--run", run)
    assert "train/revisions" in logged(run, "wild")
    for name, what in ("wild", "a variant with a step taken back"), ("calm", "the variant beside it"):
        results.append(judge(what, read(run / "tensorboard" / name), logged(run, name)))
    return all(results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/var/tmp") as temporary:
        sys.exit(not main(Path(temporary)))
