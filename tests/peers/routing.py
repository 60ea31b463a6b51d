"""Holds `trace` and `eval --without-experts` to transformers: on a tiny model of each kind of
router, or on the first tokens of some texts under a real model.

    python tests/peers/routing.py BUILD_DIR [MODEL TOKENS TEXT...]
"""

import contextlib
import json
import random
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from reference import lazylora, load, write_lines
from safetensors.numpy import load_file
from tiny_models import write_model

TINY = "granitemoe", "olmoe", "gpt_oss", "glm4_moe"  # the last has a sigmoid, and groups
LOSS_TOLERANCE = 1e-4
NEAR_TIE = 1e-4  # between two logits
WEIGHT_TOLERANCE = 2**-11 + 1e-4  # a half's rounding, and fp32's through the layers


def read_records(folder):
    records = {}
    with open(folder / "trace.bin", "rb") as file:
        while len(header := np.fromfile(file, "<i4", 3)):
            parts = (np.fromfile(file, kind, header[1] * header[2]).reshape(header[1:]) for kind in ("<i2", "<f2"))
            records[header[0]] = [torch.tensor(part).to(kind) for part, kind in zip(parts, (torch.long, torch.float32))]
    return records


class Peer:
    def __init__(self, build, folder, work, *data):
        self.build, self.work, self.model = build, work, load(folder)
        self.inputs = ("--model", folder, "--precision", "fp32", "--threads", 1, "--memory", "3G", *data)
        self.routers = {
            index: module
            for index, layer in enumerate(self.model.get_decoder().layers)
            for name, module in layer.named_modules()
            if name.endswith((".router", "mlp.gate"))
        }
        lazylora(build, "trace", *self.inputs, "--out", work / "traces")
        self.traces = sorted(path.parent for path in (work / "traces").rglob("trace.bin"))

    def losses(self, ids):
        logits = self.model(input_ids=torch.tensor([ids]), use_cache=False).logits
        return F.cross_entropy(logits[0, :-1].double(), torch.tensor(ids[1:]), reduction="none")

    @staticmethod
    def rows_of(trace):
        manifest = json.loads((trace / "trace.json").read_text())
        ends = np.cumsum(manifest["sequence_lengths"])
        return [(slice(start, end), manifest["ids"][start:end]) for start, end in zip([0, *ends], ends)]

    def compare(self, our_picks, our_weights, output):
        """After a near-tie, transformers goes on with our choice, so that the rest can be compared."""
        logits, weights, picks = output
        ranked, order = picks.sort()
        differs = (ranked != our_picks).any(1)
        gaps = (logits.gather(1, picks).sum(1) - logits.gather(1, our_picks).sum(1))[differs]
        assert (gaps.abs() < NEAR_TIE).all(), f"other experts, by a gap of {gaps.abs().max()}"
        self.choices, self.ties = self.choices + len(picks), self.ties + len(gaps)
        self.worst = max(self.worst, float((our_weights / weights.gather(1, order) - 1)[~differs].abs().max()))
        return logits, torch.where(differs[:, None], logits.gather(1, our_picks).softmax(1), weights), torch.where(differs[:, None], our_picks, picks)

    def recorded_routing(self):
        self.choices = self.ties = self.worst = off = 0
        for trace in self.traces:
            records, losses = read_records(trace), load_file(trace / "tokens.safetensors")["loss"]
            assert records.keys() == self.routers.keys()
            for span, ids in self.rows_of(trace):
                with contextlib.ExitStack() as hooks:
                    for layer, router in self.routers.items():
                        ours = [part[span] for part in records[layer]]
                        hooks.enter_context(router.register_forward_hook(lambda _, __, out, ours=ours: self.compare(*ours, out)))
                    off = max(off, np.abs(self.losses(ids).numpy() - losses[span][1:]).max())
        said = f"{self.choices} choices, {self.ties} near-ties, weights off by {self.worst:.1e} of themselves, a token's loss by {off:.1e}"
        assert self.choices and self.worst < WEIGHT_TOLERANCE and off < 10 * LOSS_TOLERANCE, said
        return said

    @contextlib.contextmanager
    def without(self, text):
        """An absent expert has a logit of minus infinity, or such a bias where that makes the choice."""
        masks = {}
        with contextlib.ExitStack() as patches:
            for term in text.split("+"):
                layer, experts = term.split(":")
                router = self.routers[int(layer)]
                mask = torch.zeros(len(router.weight)).index_fill(0, torch.tensor(json.loads(f"[{experts}]")), -torch.inf)
                if hasattr(router, "e_score_correction_bias"):
                    patches.enter_context(mock.patch.dict(router._buffers, e_score_correction_bias=router.e_score_correction_bias + mask))
                else:
                    masks[router.weight.data_ptr()] = mask
            linear = F.linear
            patches.enter_context(mock.patch.object(F, "linear", lambda x, weight, *more: linear(x, weight, *more) + masks.get(weight.data_ptr(), 0)))
            yield

    def losses_without_experts(self):
        sets = [line.split("=")[1] for line in lazylora(self.build, "analyze", self.work / "traces", "--keep", "75,50").splitlines()]
        if hasattr(self.routers[max(self.routers)], "e_score_correction_bias"):
            sets = [f"{max(self.routers)}:0,1,5"]  # so that the best two groups are never short of experts
        sets.append(f"{min(self.routers)}:2")
        flags = [word for text in sets for word in ("--without-experts", text)]
        lines = [json.loads(line) for line in lazylora(self.build, "eval", *self.inputs, *flags, "--json").splitlines()]
        off, changes = 0, []
        for trace, line in zip(self.traces, lines, strict=True):
            assert line["sweeps"] == 1
            for text, ours in zip(sets, line["without_experts"], strict=True):
                with self.without(text):
                    theirs = float(torch.cat([self.losses(ids) for _, ids in self.rows_of(trace)]).mean())
                off = max(off, abs(ours["loss"] - theirs))
                changes.append(abs(theirs - line["base"]["loss"]))
        said = f"{len(sets)} sets in one sweep move the loss by {min(changes):.1e} to {max(changes):.1e}; off by {off:.1e}"
        assert off < LOSS_TOLERANCE and max(changes) > 20 * LOSS_TOLERANCE, said
        return said


def check(name, peer):
    for one in peer.recorded_routing, peer.losses_without_experts:
        print(f"ok {name}, {one.__name__.replace('_', ' ')}: {one()}", flush=True)


def main(build, model=None, tokens=None, *texts):
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    print(f"# transformers {transformers.__version__}")
    for name in [model] if model else TINY:
        with tempfile.TemporaryDirectory() as temporary:
            work = Path(temporary)
            if model:
                peer = Peer(build, model, work, "--max-tokens", tokens, "--data", *sorted(texts))
            else:
                random.seed(1)
                torch.manual_seed(1)
                ids = range(write_model(name, work / "model"))
                opening = random.choices(ids, k=40)  # which the rows share, and the sets must not
                write_lines(work / "rows.jsonl", [{"input_ids": opening + random.choices(ids, k=more)} for more in (70, 1, 9)])
                peer = Peer(build, work / "model", work, "--data", work / "rows.jsonl")
            with torch.no_grad():
                check(peer.model.config.model_type, peer)


if __name__ == "__main__":
    main(*sys.argv[1:])
