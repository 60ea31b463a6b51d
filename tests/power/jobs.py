"""The jobs that the power is cut under. Each runs in a folder of its own, beside a file of the user's."""

import struct
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CASE, DEMO = ROOT / "tests/families/granitemoe", ROOT / "pipelines/demo"
MODEL = ["--model", CASE / "model"]
DATA = [*MODEL, "--data", CASE / "data.jsonl", "--threads", 1]
PAIRS = [*MODEL, "--data", ROOT / "tests/power/pairs.jsonl", "--threads", 1]
TEXTS = ["--model", DEMO / "model", "--data", ROOT / "tests/power/texts.jsonl", "--threads", 1]
STEPS = ["--run", "runs/run", "--steps", 3, "--batch-tokens", 64, "--max-length", 32, "--keep", 2]
HELD_OUT = ["--eval-data", CASE / "data.jsonl", "--allow-overlap", "--eval-every", 2]
RUN = ["runs/run/adapter/*", "runs/run/best/*.safetensors", "runs/run/variants/*/adapter/*"]
LOGS = ["runs/run/metrics.jsonl", "runs/run/eval.jsonl", "runs/run/variants/*/metrics.jsonl"]


@dataclass
class Job:
    command: list
    outputs: list  # patterns of files that are whole or absent, and end in the same bits
    logs: list = field(default_factory=list)  # of files whose figures end the same
    before: list = field(default_factory=list)  # a command that runs first, undisturbed
    answers: list = field(default_factory=list)  # of files that hold the same losses and tokens, however often
    slow_layers: bool = False  # they take long enough to be synced, so at most one may be redone
    inputs: dict = field(default_factory=dict)  # files that are there from the start


def training(*flags, data=DATA, **more):
    return Job(["train", *data, *STEPS, *flags], RUN, LOGS, **more)


TRAINED = ["train", *DATA, *STEPS, "--rank", 2]
# A seed picks its job from these by number.
CAMPAIGN_JOBS = {
    "adamw": training("--rank", 2, *HELD_OUT),
    "slow-layers": training("--rank", 2, "--scratch", "fast/scratch", slow_layers=True),
    "orthogonal": training("--rank", 2, "--optimizer", "orthogonal", "--precision", "int8"),
    "patience": training("--rank", 2, "--lr", 30, "--patience", 1, *HELD_OUT[:-1], 1),
    "traced": Job(["train", *DATA, *STEPS, "--rank", 2, "--trace"], [*RUN, "runs/run/traces/**/*.bin"], LOGS),
    "variants": training("--variant", "a:rank=2", "--variant", "b:rank=3", "--precision", "bf16"),
    "cache": training("--rank", 2, "--layers", "2-2", "--precision", "fp32"),
    "dpo": training("--adapter", CASE / "adapter", data=PAIRS, slow_layers=True),
    "kto": training("--rank", 2, "--loss", "kto", data=PAIRS),
    "orpo": training("--rank", 2, "--loss", "orpo", data=PAIRS),
    "eval": Job(["eval", *DATA, "--run", "runs/run", "--scratch", "fast"], RUN, LOGS, before=TRAINED, answers=["runs/run/evaluations/*.json"]),
    "trace": Job(["trace", *DATA, "--out", "new/trace", "--scratch", "fast"], ["new/trace/**/*.bin"]),
    "corpus": Job(["trace", *TEXTS, "--out", "new/trace"], ["new/trace/**/*.bin", "new/trace/**/*.safetensors"], answers=["new/trace/**/trace.json"]),
    "dump": Job(["dump", *DATA, "--out", "new/dump"], ["new/dump"]),
    "trunk": Job(["trunk", *MODEL, "--out", "new/trunk"], ["new/trunk/*.safetensors"]),
    "split": Job(["split", "--model", DEMO / "model", "--data", DEMO / "heldout.jsonl", "--out", "new/sets"], ["new/sets/*"]),
    "export": Job(["export", *MODEL, "--adapter", CASE / "adapter", "--format", "peft", "--out", "new/peft"], ["new/peft/*"]),
    "gguf": Job(["export", *MODEL, "--adapter", CASE / "adapter", "--format", "gguf", "--out", "new/gguf"], ["new/gguf/*"]),
    "extend": Job(["resume", "runs/run", "--steps", 5], RUN, LOGS, before=TRAINED),
    "generate": Job(["generate", *MODEL, "--prompt-ids", "1,2,3", "--max-tokens", 3, "--log", "new/log", "--scratch", "fast"], RUN, before=TRAINED, answers=["new/log"]),
    "merge": Job(["export", *MODEL, "--adapter", CASE / "adapter", "--format", "merged", "--out", "new/merged"], ["new/merged/*"]),
    "report": Job(["report", "runs/run"], ["runs/run/adapter/*"], before=TRAINED),
}
TRACE = ROOT / "tests/samples/trace-v1-corpus"
REQUESTS = struct.pack("<16i", 1, 4, 1, 5, 2, 0, 2, 7, 1, 2, 1, 3, 2, 0, 2, 6)
JOBS = CAMPAIGN_JOBS | {
    "page": Job(["report", TRACE, "--out", "new/page.html"], ["new/page.html"]),
    "publish": Job(["publish", TRACE, "--out", "new/public"], ["new/public/**/*"]),
    "convert": Job(["convert", "requests", "--experts", 8, "--top-k", 2, "--out", "new/trace"], ["new/trace/*.bin"], inputs={"requests": REQUESTS}),
    "evidence": Job(["evidence", "runs/run", "--add", "notes.txt", "--add", TRACE, "--out", "new/bundle"], ["new/bundle/**/*"], before=TRAINED),
    "synth": Job(["synth", "--layers", 2, "--experts", 4, "--vocab", 288, "--out", "new/model"], ["new/model/*"]),
    "gradcheck": Job(["gradcheck", *MODEL, "--threads", 1, "--layers", 0, "--targets", "q_proj", "--out", "new/table"], ["new/table"]),
    "check": Job(["check", "--model", DEMO / "model", "--deep", "--without-sums"], ["notes.txt"]),
}
