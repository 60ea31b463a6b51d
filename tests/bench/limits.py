"""Input just past each limit of the manual must be refused within a second, in an address space of 1 GB.

limits.py BUILD_DIR
"""

import gzip
import json
import os
import re
import resource
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MODEL, ADAPTER = ROOT / "pipelines/demo/model", ROOT / "tests/families/granitemoe/adapter"
DATA = ["--model", MODEL, "--data", ROOT / "tests/power/texts.jsonl"]
SECONDS, BYTES = 1, 10**9


def put(name, content=b"", size=None):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    if size:
        os.truncate(name, size)
    return name


def planned(path):
    return ["plan", "--model", MODEL, "--data", path]


def row_with(value):
    return planned(put("rows.jsonl", f'{{"text": "a", "more": {value}}}\n'))


def model_with(name, content=b"", size=None):
    shutil.copytree(MODEL, "model")
    put(f"model/{name}", content, size)
    return ["--model", "model"]


def repeated(flag, count, value="{}"):
    return [word for number in range(count) for word in (flag, str(value).format(number))]


def deep_folder():
    put("data/" + "a/" * 9 + "rows.jsonl", '{"text": "a"}')
    return planned("data")


def full_folder():
    for number in range(1_000_001):
        if number % 50_000:
            os.link(f"data/{number - 1}.txt", f"data/{number}.txt")
        else:
            put(f"data/{number}.txt", "a")
    return planned("data")


def long_manifest():
    shutil.copytree(ROOT / "tests/samples/trace-v1", "trace")
    os.truncate("trace/trace.json", BYTES + 1)
    return ["analyze", "trace"]


def long_template():
    shutil.copytree(ROOT / "tests/families/tokenizer", "model")
    shutil.copy(ROOT / "tests/families/llama/model/config.json", "model")
    put("model/chat_template.jinja", "a" * 1_000_001)
    return ["tokenize", "--model", "model", *DATA[2:]]


def many_criteria():
    criterion = {"data": str(DATA[-1]), "metric": "loss", "falls_by": "1%"}
    return ["plan", *DATA, "--protocol", put("protocol.json", json.dumps({"format": 1, "criteria": [criterion] * 65}))]


def many_groups():
    rows = "".join(f'{{"text": "a b", "kind": {number}}}\n' for number in range(257))
    return ["trace", "--model", MODEL, "--data", put("rows.jsonl", rows), "--group-by", "kind", "--out", "trace"]


SHARD = min(MODEL.glob("*.safetensors")).name
# What is past its limit: how the message names the limit, and the command.
CASES = {
    "a row's bytes": ("16 MB", lambda: row_with(f'"{"a" * 16_000_000}"')),
    "a table's row": ("16 MB", lambda: planned(put("rows.csv", "prompt,completion\na," + "b" * 16_000_001))),
    "a row's levels": ("64", lambda: row_with("[" * 65 + "]" * 65)),
    "a row's levels, by far": ("64", lambda: row_with("[" * 5_000_000 + "]" * 5_000_000)),
    "a row's lists": ("200,?000", lambda: row_with("[" + "[]," * 200_000 + "0]")),
    "a row's values": ("2,?500,?000", lambda: row_with("[" + "0," * 2_500_000 + "0]")),
    "a file's expansion": ("200 times", lambda: planned(put("rows.jsonl.gz", gzip.compress(b"\n" * 100_000_000)))),
    "a folder's levels": ("8 ", deep_folder),
    "a folder's files": ("1,?000,?000", full_folder),
    "a text's tokens": ("16,?000,?000", lambda: ["tokenize", "--model", MODEL, "--data", put("book.txt", "1 2 " * 4_000_001)]),
    "a file of flags": ("1048576", lambda: ["plan", "--config", put("job.yaml", size=2**20 + 1)]),
    "nesting in a file of flags": ("not a list", lambda: ["plan", "--config", put("job.yaml", "data: " + "[" * 500_000)]),
    "config.json": ("64000000", lambda: ["plan", *DATA[2:], *model_with("config.json", size=64_000_001)]),
    "a shard's header": ("100 ?MB|100000000", lambda: ["plan", *DATA[2:], *model_with(SHARD, struct.pack("<Q", 100_000_001) + b"{", 2 * 10**8)]),
    "a chat template": ("1 MB|1000000", long_template),
    "a model's folders": ("16", lambda: ["check", *repeated("--model", 17, MODEL)]),
    "variants": ("16", lambda: ["plan", *DATA, *repeated("--variant", 17, "v{}:rank=2")]),
    "a variant's name": ("64", lambda: ["plan", *DATA, "--variant", "v" * 65 + ":rank=2"]),
    "adapters in eval": ("16", lambda: ["eval", *DATA, *(f"--adapter={shutil.copytree(ADAPTER, str(number))}" for number in range(17))]),
    "sets of experts": ("16", lambda: ["eval", *DATA, *repeated("--without-experts", 17, "1:{}")]),
    "criteria": ("64", many_criteria),
    "prompts": ("1,?024", lambda: ["generate", "--model", MODEL, "--prompt-file", put("prompts.txt", "Hello\n" * 1025)]),
    "groups of a trace": ("256", many_groups),
    "a trace's manifest": ("1 GB|1000000000", long_manifest),
}


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (BYTES, BYTES))


def main(build):
    failures, program = 0, Path(build, "bin/lazylora").resolve()
    for name, (limit, prepare) in CASES.items():
        with tempfile.TemporaryDirectory() as work:
            os.chdir(work)
            command, began = [program, *map(str, prepare())], time.monotonic()
            done = subprocess.run(command, check=False, capture_output=True, text=True, preexec_fn=cap_memory)
            seconds, said = time.monotonic() - began, " ".join(done.stderr.replace(work, ".").replace(str(ROOT), ".").split())
        holds = done.returncode == 2 and re.search(limit, said) and seconds < SECONDS
        failures += not holds
        print(f"{'ok' if holds else 'not ok'} {name}: status {done.returncode} in {seconds:.2f} s: {said[:150]}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
