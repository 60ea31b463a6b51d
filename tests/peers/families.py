"""Holds a tiny model of every family to transformers and PEFT, from its published layout to an export.

    python tests/peers/families.py BUILD_DIR [NAME...]
"""

import json
import random
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import peft
import torch
import transformers
from make_cases import random_row
from reference import Reference, lazylora, load, write_lines
from safetensors.torch import load_file
from tiny_models import MODELS, write_model

LOSS_TOLERANCE, GRADIENT_TOLERANCE = 1e-5, 1e-4
ROW_LENGTHS = (110, 2, 37, 9)  # past every window, and past a block of queries


def error(ours, theirs):
    return float((ours.double() - theirs.double()).norm() / theirs.double().norm())


class Family:
    def __init__(self, build, name, work):
        random.seed(1)
        torch.manual_seed(1)
        self.build, self.work, self.folder = build, work, work / "model"
        vocabulary = write_model(name, self.folder)
        self.rows = [random_row(length, vocabulary) for length in ROW_LENGTHS]
        write_lines(work / "rows.jsonl", self.rows)
        self.data = ("--data", work / "rows.jsonl")
        self.reference = Reference(self.folder, rank=3, alpha=5, groups=2, size=0.1)
        self.reference.save(work / "random")

    def run(self, command, *flags):
        return lazylora(self.build, command, "--model", self.folder, *flags)

    def exactly(self, command, adapter, *flags):
        return self.run(command, "--adapter", self.work / adapter, "--precision", "fp32", *flags)

    def loss_of(self, adapter):
        return json.loads(self.exactly("eval", adapter, *self.data, "--json"))

    def loss_and_gradients(self):
        self.exactly("dump", "random", *self.data, "--out", self.work / "dump")
        ours, theirs = load_file(self.work / "dump"), self.reference.measure(self.rows, at_once=4)
        gradients = [name for name in theirs if name.startswith("grad.")]
        assert sorted(gradients) == sorted(name for name in ours if name.startswith("grad."))
        loss = error(ours["loss"], theirs["loss"])
        worst, where = max((error(ours[name], theirs[name]), name) for name in gradients)
        said = f"loss off by {loss:.1e}, the worst of {len(gradients)} gradients by {worst:.1e}"
        assert loss < LOSS_TOLERANCE and worst < GRADIENT_TOLERANCE, f"{said}: {where}"
        return said

    def greedy_tokens(self):
        prompt = self.rows[0]["input_ids"][:32]
        flags = ("--prompt-ids", ",".join(map(str, prompt)), "--max-tokens", 6, "--ignore-eos")
        ours = json.loads(self.exactly("generate", "random", *flags, "--json"))["ids"]
        assert ours == self.reference.greedy(prompt, 6)[0]
        return "equal"

    @torch.no_grad()
    def their_loss(self, model):
        total = count = 0
        for row in self.rows:
            logits = model(input_ids=torch.tensor([row["input_ids"]]), use_cache=False).logits
            labels = torch.tensor(row["labels"][1:])
            total += torch.nn.functional.cross_entropy(logits[0, :-1].double(), labels, reduction="sum")
            count += (labels >= 0).sum()
        return float(total / count)

    def default_adapter_in_peft(self):
        self.run("train", *self.data, "--run", self.work / "run", "--steps", 2, "--lr", 3e-3, "--rank", 4)
        self.run("export", "--adapter", self.work / "run", "--format", "peft", "--out", self.work / "peft")
        model = load(self.folder)
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)
            warnings.simplefilter("error", RuntimeWarning)
            model = peft.PeftModel.from_pretrained(model, self.work / "peft")
        saved = load_file(self.work / "peft/adapter_model.safetensors")
        held = peft.get_peft_model_state_dict(model, save_embedding_layers=False)
        assert held.keys() == saved.keys(), sorted(held.keys() ^ saved.keys())[:4]
        assert all(torch.equal(held[name], saved[name]) for name in saved)
        ours, theirs = self.loss_of("run/adapter"), self.their_loss(model)
        assert ours["base"]["loss"] - theirs > 1000 * LOSS_TOLERANCE
        off = max(abs(side["adapter"]["loss"] / theirs - 1) for side in (ours, self.loss_of("peft")))
        said = f"{len(saved)} of {len(saved)} tensors, loss off by {off:.1e}"
        assert off < LOSS_TOLERANCE, said
        return said

    def routing_study(self):
        traces = self.work / "traces"
        self.run("trace", *self.data, "--out", traces)
        lazylora(self.build, "analyze", traces)
        lazylora(self.build, "report", traces, "--out", self.work / "report.html")
        layers = json.loads(next(traces.rglob("trace.json")).read_text())["layers"]
        assert [entry["layer"] for entry in layers] == list(self.reference.routes)
        return f"{len(layers)} layers"


def main(build, *names):
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    print(f"# transformers {transformers.__version__}, peft {peft.__version__}")
    failed = False
    for name in names or MODELS:
        with tempfile.TemporaryDirectory() as work:
            try:
                family = Family(build, name, Path(work))
                checks = [family.loss_and_gradients, family.greedy_tokens, family.default_adapter_in_peft]
                for check in checks + [family.routing_study] * family.reference.is_sparse:
                    print(f"ok {name}, {check.__name__.replace('_', ' ')}: {check()}", flush=True)
            except (Exception, SystemExit) as problem:  # noqa: BLE001  (the other families go on)
                traceback.print_exc(-4)
                print(f"not ok {name}: {problem!r}", flush=True)
                failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
