"""Exchanges adapters for Kimi K3, which has no class in transformers, with the real PEFT library.

    python tests/oracle/check_peft.py build/bin/lazylora    # needs torch, safetensors and peft

PEFT wraps a PyTorch model whose linear modules have Kimi K3's names and whose arithmetic is
model.py's. Its hidden states and token losses must be those of `lazylora dump`, and far from the
base model's. Any warning from PEFT is an error. tests/peers/adapters.py checks the other families.
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import peft
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from adapter import LINEAR
from checkpoint import load_checkpoint
from layout import layer_shapes
from model import Model
from train import evaluate, load_lines

CASES = Path(__file__).parent / "cases"
TOLERANCE = 1e-5  # relative L2, as for every dump
LEAST_CHANGE = 100 * TOLERANCE

Results = dict[str, Tensor]


class ModuleModel(Model):
    """Sends each linear map through a module of `tree`, so that only PEFT applies an adapter."""

    def __init__(self, folder: Path) -> None:
        super().__init__(*load_checkpoint(folder, torch.float64))
        self.tree = nn.Module()
        self.modules: set[str] = set()
        for index in range(self.config.layers):
            for name in layer_shapes(self.config, index):
                # In the released model the router is a bare parameter.
                if (match := LINEAR.fullmatch(name)) and not match[1].endswith(".gate"):
                    self.add_linear(match[1], self.weights[name])
        self.tree.prepare_inputs_for_generation = None  # PEFT asks a causal model for it

    def add_linear(self, name: str, weight: Tensor) -> None:
        *path, leaf = name.split(".")
        parent = self.tree
        for word in path:
            if not hasattr(parent, word):
                parent.add_module(word, nn.Module())
            parent = getattr(parent, word)
        linear = nn.Linear(weight.shape[1], weight.shape[0], bias=False)
        linear.weight = nn.Parameter(weight, requires_grad=False)
        parent.add_module(leaf, linear)
        self.modules.add(name)

    def linear(self, name: str, x: Tensor) -> Tensor:
        return self.tree.get_submodule(name)(x) if name in self.modules else super().linear(name, x)

    def expert_linear(self, name: str, expert: int, part: str, x: Tensor) -> Tensor:
        return self.linear(f"{name}.{expert}.{part}", x)


@torch.no_grad()
def results_of(model: Model, case: Path) -> Results:
    return evaluate(model, load_lines(case / "data.jsonl"))


def lazylora(*words: str | Path) -> None:
    subprocess.run([sys.argv[1], *words], check=True, stdout=subprocess.DEVNULL)


def dump(case: Path, adapter: Path, work: Path) -> Results:
    out = work / "dump.safetensors"
    inputs = ("--model", case / "model", "--data", case / "data.jsonl", "--adapter", adapter)
    lazylora("dump", *inputs, "--precision", "fp32", "--out", out)
    return load_file(out)


def distance(ours: Results, theirs: Results) -> float:
    names = [name for name in theirs if name == "token_loss" or name.startswith("hidden.")]
    return max(float((ours[n] - theirs[n]).norm() / theirs[n].norm()) for n in names)


def judge(title: str, ours: Results, with_peft: Results, base: Results) -> bool:
    error, change = distance(ours, with_peft), distance(ours, base)
    holds = error < TOLERANCE and change > LEAST_CHANGE
    print(f"{'ok' if holds else 'FAILED':6} {title:36} from PEFT {error:.1e}, base {change:.1e}")
    return holds


def check_export(case: Path, work: Path) -> bool:
    inputs = ("--model", case / "model", "--adapter", case / "trained")
    lazylora("export", *inputs, "--format", "peft", "--out", work / "exported")
    model = ModuleModel(case / "model")
    base = results_of(model, case)
    wrapped = peft.PeftModel.from_pretrained(model.tree, work / "exported")
    saved = load_file(work / "exported" / "adapter_model.safetensors")
    assert peft.get_peft_model_state_dict(wrapped).keys() == saved.keys()
    ours = dump(case, case / "trained", work)
    holds = judge(f"{case.name}: exported", ours, results_of(model, case), base)

    lazylora("export", *inputs, "--format", "peft", "--container", "pickle", "--out", work / "pickled")
    model = ModuleModel(case / "model")
    peft.PeftModel.from_pretrained(model.tree, work / "pickled")
    return judge(f"{case.name}: pickled", ours, results_of(model, case), base) and holds


def check_import(case: Path, work: Path, dtype: torch.dtype) -> bool:
    model = ModuleModel(case / "model")
    base = results_of(model, case)
    torch.manual_seed(0)
    config = peft.LoraConfig(
        r=3, lora_alpha=1, use_rslora=True, init_lora_weights=False, target_modules="all-linear"
    )
    wrapped = peft.get_peft_model(model.tree, config)
    factors = [value for name, value in wrapped.named_parameters() if "lora_" in name]
    for factor in factors:
        factor.data = (factor.data / 2).to(dtype)
    wrapped.save_pretrained(work / "imported")
    for factor in factors:
        factor.data = factor.data.double()
    ours = dump(case, work / "imported", work)
    return judge(f"{case.name}: imported, {dtype}", ours, results_of(model, case), base)


def main() -> None:
    torch.set_num_threads(1)
    warnings.simplefilter("error", UserWarning)
    print(f"peft {peft.__version__}, torch {torch.__version__}")
    outcomes = []
    dtypes = (torch.float32, torch.bfloat16, torch.float64)
    for name, dtype in zip(("deep", "groups", "small"), dtypes):
        with tempfile.TemporaryDirectory() as work:
            outcomes.append(check_export(CASES / name, Path(work)))
            outcomes.append(check_import(CASES / name, Path(work), dtype))
    sys.exit(0 if all(outcomes) else 1)


if __name__ == "__main__":
    main()
