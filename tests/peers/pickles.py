"""PEFT's own loader gets the same tensors from a pickled export as from safetensors.

    python tests/peers/pickles.py BUILD_DIR
"""

import json
import sys
import tempfile
from pathlib import Path

import peft
import torch
from reference import lazylora

CASES = Path(__file__).resolve().parents[1] / "oracle/cases"


def check(build, case, dtype, work):
    def load(container):
        flags = ("--format", "peft", "--dtype", dtype, "--container", container, "--out", work / container)
        said = lazylora(build, "export", "--model", case / "model", "--adapter", case / "trained", *flags, "--json")
        size = sum(file.stat().st_size for file in (work / container).iterdir())
        assert size <= json.loads(said)["bytes"] < 1.2 * size
        return peft.load_peft_weights(str(work / container), device="cpu"), size

    (plain, plain_size), (pickled, size) = load("safetensors"), load("pickle")
    assert plain.keys() == pickled.keys()
    assert all(plain[name].dtype == pickled[name].dtype and plain[name].equal(pickled[name]) for name in plain)
    stored = len({tensor.data_ptr() for tensor in pickled.values()})
    assert stored < len(plain) and size < plain_size
    print(f"ok {case.name} pickled in {dtype}: {len(plain)} tensors in {stored}, {size} bytes for {plain_size}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    for name, dtype in (("small", "fp32"), ("groups", "bf16")):
        with tempfile.TemporaryDirectory() as folder:
            check(sys.argv[1], CASES / name, dtype, Path(folder))
