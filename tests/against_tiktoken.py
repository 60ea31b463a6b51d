"""Holds the tokenizer against tiktoken, by hand: `pip install tiktoken`, then from the root

    against_tiktoken.py ids MODEL_DIR                      random text gives the same ids
    against_tiktoken.py rows OUT.jsonl BYTES TEXT...       makes `text` rows from plain texts
    against_tiktoken.py speed MODEL_DIR ROWS.jsonl THREADS times both on those rows
"""

import base64
import itertools
import json
import random
import subprocess
import sys
import tempfile
import time
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tiktoken

UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
LEAD = r"[^\r\n\p{L}\p{N}]?"
CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
PATTERN = "|".join(
    [
        r"[\p{Han}]+",
        f"{LEAD}{UPPER}*{LOWER}+{CONTRACTION}",
        f"{LEAD}{UPPER}+{LOWER}*{CONTRACTION}",
        r"\p{N}{1,3}",
        r" ?[^\s\p{L}\p{N}]+[\r\n]*",
        r"\s*[\r\n]+",
        r"\s+(?!\S)",
        r"\s+",
    ]
)
ROW_CHARACTERS = 2000
RANDOM_TEXTS = 20000


def load(model: str) -> tiktoken.Encoding:
    lines = Path(model, "tiktoken.model").read_bytes().splitlines()
    ranks = {base64.b64decode(token): int(rank) for token, rank in map(bytes.split, lines)}
    return tiktoken.Encoding("kimi", pat_str=PATTERN, mergeable_ranks=ranks, special_tokens={})


def check_ids(model: str) -> None:
    # Characters newer than PCRE2's tables are a known difference, so these are Unicode 3.2's.
    old = [c for c in map(chr, range(0x30000)) if unicodedata.ucd_3_2_0.category(c) not in "CnCs"]
    common = [*" \t\n\r'.,aeAEsSıİş019中文、。〇ſ\u180e\u0085\u001c\u0301", "'ll", "  ", "the"]
    chance = random.Random(0)
    texts = [
        "".join(
            chance.choice(common if chance.random() < 0.8 else old) * chance.choice([1, 1, 1, 2, 70])
            for _ in range(chance.randrange(40))
        )
        for _ in range(RANDOM_TEXTS)
    ]
    command = ["build/bin/lazylora-tokenize", "--raw", "--model", model, "--data", "-"]
    rows = "".join(json.dumps({"text": text}) + "\n" for text in texts)
    ours = subprocess.run(command, input=rows, stdout=subprocess.PIPE, text=True, check=True).stdout
    encoding = load(model)
    pairs = zip(texts, ours.splitlines(), strict=True)
    wrong = sum(json.loads(line)["ids"] != encoding.encode_ordinary(text) for text, line in pairs)
    print(f"tiktoken {tiktoken.__version__}: {wrong} of {len(texts)} random texts differ")
    sys.exit(wrong > 0)


def write_rows(out: str, size: str, *sources: str) -> None:
    text = "".join(Path(source).read_text() for source in sources)
    pieces = [text[at : at + ROW_CHARACTERS] for at in range(0, len(text), ROW_CHARACTERS)]
    lines = [(json.dumps({"text": p}, ensure_ascii=False) + "\n").encode() for p in pieces]
    with open(out, "wb") as file:
        for line in itertools.cycle(lines):
            if file.tell() >= float(size):
                break
            file.write(line)


def time_both(model: str, rows: str, threads: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = ["build/tools/prepare_dataset", "--model", model, "--data", rows]
        command += ["--threads", threads, "--max-length", "0", "--out", f"{folder}/tokens"]
        start = time.perf_counter()
        facts = json.loads(subprocess.check_output(command))
        ours = time.perf_counter() - start

    # tiktoken is timed on encoding alone, with one share of the rows for each thread: its own
    # batch call makes a task of every row, which is slower.
    encoding, count = load(model), int(threads)
    with open(rows) as file:
        texts = [json.loads(line)["text"] for line in file]

    def encode_share(share: int) -> int:
        return sum(len(encoding.encode_ordinary(text)) for text in texts[share::count])

    start = time.perf_counter()
    with ThreadPoolExecutor(count) as pool:
        tokens = sum(pool.map(encode_share, range(count)))
    theirs = time.perf_counter() - start
    assert facts["tokens"] == tokens + 2 * len(texts)  # [BOS] and [EOS]
    print(
        f"{Path(rows).stat().st_size} bytes, {tokens} tokens, {threads} threads: lazylora "
        f"{ours:.2f} s, tiktoken {tiktoken.__version__} {theirs:.2f} s, ratio {theirs / ours:.2f}"
    )


if __name__ == "__main__":
    {"ids": check_ids, "rows": write_rows, "speed": time_both}[sys.argv[1]](*sys.argv[2:])
