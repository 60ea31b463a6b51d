"""Time, memory and output of `analyze` and `report` on generated traces of Granite's shape: one
group in rows of 200 tokens, whose ids follow Zipf's law and mostly decide their experts.

    python tests/bench/corpus_study.py BUILD_DIR FOLDER [TOKENS...]
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

LAYERS, EXPERTS, TOP_K, VOCABULARY, ROW = 24, 32, 8, 49152, 200
PATTERNS, ROUNDS = 4096, 2


def write_trace(folder, rows, random):
    tokens = rows * ROW
    ids = random.permutation(VOCABULARY)[random.zipf(1.2, tokens) % VOCABULARY]
    trained = (np.arange(tokens) % ROW > 0).astype(np.uint8)
    values = {"trained": trained, "loss": np.where(trained, random.exponential(3, tokens), np.nan).astype("f4")}
    folder.mkdir(parents=True)
    with open(folder / "trace.bin", "wb") as file:
        for layer in range(LAYERS):
            patterns = np.sort(np.argsort(random.normal(size=(PATTERNS, EXPERTS)) + random.normal(size=EXPERTS) / 2)[:, :TOP_K])
            pattern = np.where(random.random(tokens) < 0.7, ids, random.integers(PATTERNS, size=tokens)) % PATTERNS
            np.array([layer, tokens, TOP_K], "<i4").tofile(file)
            patterns.astype("<i2")[pattern].tofile(file)
            random.dirichlet([2] * TOP_K, PATTERNS).astype("<f2")[pattern].tofile(file)
            values[f"norms.{layer}"] = (random.uniform(50, 70, tokens) + 5000 * (1.0 - trained)).astype("f4")
    save_file(values, folder / "tokens.safetensors")
    manifest = {"experts": EXPERTS, "top_k": TOP_K, "ids": ids.tolist(), "sequence_lengths": [ROW] * rows}
    manifest["spellings"] = {str(token): f" <w{token}>" for token in np.unique(ids)}
    (folder / "trace.json").write_text(json.dumps(manifest))


def measure(*command):
    """Its seconds of processor time, peak megabytes, and output."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, output


def generate(traces, tokens):
    """In a process of its own, whose memory no later child inherits."""
    if not os.fork():
        write_trace(traces, tokens // ROW, np.random.default_rng(0))
        os._exit(0)
    assert os.wait()[1] == 0


def main(build, folder, *sizes):
    lazylora, traces, page = f"{build}/bin/lazylora", Path(folder, "traces"), Path(folder, "report.html")
    for tokens in map(int, sizes or (100_000, 1_000_000)):
        generate(traces, tokens)
        runs = [measure(lazylora, "analyze", traces) for _ in range(ROUNDS)]
        lines = runs[0][2].splitlines()
        print(f"{tokens} tokens in {tokens // ROW} rows")
        print(f"  analyze: {', '.join(f'{run[0]:.2f}' for run in runs)} s, {runs[0][1]:.0f} MB, {len(lines)} lines of up to {max(map(len, lines))} columns")
        seconds, megabytes, _ = measure(lazylora, "report", traces, "--out", page)
        print(f"  report: {seconds:.2f} s, {megabytes:.0f} MB, a page of {page.stat().st_size / 1e6:.2f} MB", flush=True)
        shutil.rmtree(traces)


if __name__ == "__main__":
    main(*sys.argv[1:])
