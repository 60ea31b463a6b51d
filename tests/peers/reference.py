"""transformers and PEFT in fp32, computing with an adapter of lazylora's form.

PEFT gives each expert factors of its own, for gate and up together. Ours are separate for gate and
up and are shared by a group of experts, so PEFT's are built from ours, and gradients flow back.
"""

import json
import math
import subprocess
from datetime import date
from pathlib import Path

import torch
import torch.nn.functional as F
import transformers
from peft import LoraConfig, get_peft_model
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM

MASKED = -100
TIE = 1e-5  # between two logits of a router: about the rounding error of fp32
PREFIX = "base_model.model."
DAY = date(2027, 1, 3)  # Granite's template writes the date, which would change the rows every day


def lazylora(build, *arguments):
    command = [f"{build}/bin/lazylora", *map(str, arguments)]
    done = subprocess.run(command, check=False, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"not ok {' '.join(command)}\n{done.stderr}")
    return done.stdout


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def write_lines(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


def chat_rows(tokenizer, count):
    """Ids and labels of real chats, or of the demo's where those are absent, and their source."""
    root = Path(__file__).resolve().parents[2]
    source = root.parent / "shared/data/datasets/messages-en.jsonl"
    if source.exists():
        chats = [row["messages"] for row in read_lines(source)]
    else:
        source = root / "pipelines/demo/train.jsonl"
        chats = [
            [{"role": "user", "content": r["instruction"]}, {"role": "assistant", "content": r["output"]}]
            for r in read_lines(source)
        ]
    rows = []
    for chat in chats[:count]:
        ids = tokenizer.apply_chat_template(chat, strftime_now=DAY.strftime)["input_ids"]
        prompt = tokenizer.apply_chat_template(chat[:-1], add_generation_prompt=True, strftime_now=DAY.strftime)
        asked = len(prompt["input_ids"])
        rows.append({"input_ids": ids, "labels": [MASKED] * asked + ids[asked:]})
    return rows, source.name


def learning_rate(step, steps, warmup, peak):
    if step <= warmup:
        return peak * step / warmup
    return peak * (1 + math.cos(math.pi * (step - warmup) / (steps - warmup + 1))) / 2


def load(name, experts="eager"):
    """In fp32. transformers unpacks any quantized weights itself."""
    config = transformers.AutoConfig.from_pretrained(name)
    scheme = getattr(config, "quantization_config", None) or getattr(
        config.get_text_config(), "quantization_config", {}
    )
    unpacking = {
        "fp8": lambda: transformers.FineGrainedFP8Config(dequantize=True),
        "mxfp4": lambda: transformers.Mxfp4Config(dequantize=True),
        "compressed-tensors": lambda: transformers.CompressedTensorsConfig(dequantize=True),
    }
    more = {"quantization_config": unpacking[scheme["quant_method"]]()} if scheme else {}
    has_text_class = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    kind = AutoModelForCausalLM if has_text_class else transformers.AutoModelForImageTextToText
    model, info = kind.from_pretrained(
        name, dtype=torch.float32, experts_implementation=experts, output_loading_info=True, **more
    )
    assert not any(info.values()), info
    for weight in model.parameters():
        weight.data = weight.data.float()
    return model


def own_name(model_type, module):
    """What lazylora calls a module of transformers: what the checkpoint does."""
    if model_type == "mixtral":
        module = module.replace(".mlp.", ".block_sparse_moe.")
        for leaf, own in ("gate_proj", "w1"), ("up_proj", "w3"), ("down_proj", "w2"):
            module = module.replace(leaf, own)
    stems = {"qwen3_5_moe_text": "model.language_model.", "kimi_k25": "language_model.model."}
    return stems.get(model_type, "model.") + module[module.index("layers.") :]


class Reference:
    """A model with random factors on every linear map of every layer."""

    def __init__(self, name, rank, alpha, groups=1, size=0.02, experts="eager"):
        base = load(name, experts)
        self.rank, self.alpha, self.groups = rank, alpha, groups
        self.model_type = base.config.model_type
        self.parts = ["gate_up_proj"] if self.model_type == "gpt_oss" else ["gate_proj", "up_proj"]
        self.layers = base.get_decoder().layers
        self.routes, self.hidden, self.tie_breakers = {}, {}, {}
        names = {module: name for name, module in base.named_modules()}
        shapes, stacks, modules, parameters = {}, {}, [], []
        for index, layer in enumerate(self.layers):
            layer.register_forward_hook(lambda _, __, out, at=index: self.keep_stream(at, out))
            for module in layer.modules():
                path = names[module]
                if isinstance(module, torch.nn.Linear) and ".indexer." not in path:
                    shapes[path] = module.weight.shape
                    modules.append(path)
                elif path.endswith((".router", "mlp.gate")):
                    module.register_forward_hook(lambda _, __, out, at=index: self.route(at, *out))
                    shapes[path] = module.weight.shape
                    parameters.append(f"{path}.weight")
                elif path.endswith(".experts"):
                    hidden = base.config.get_text_config().hidden_size
                    width = module.down_proj[0].numel() // hidden
                    for part in self.parts:
                        stacks[f"{path}.{part}"] = (groups, 2 * width // len(self.parts), hidden)
                    stacks[f"{path}.down_proj"] = (groups, hidden, width)
                    parameters += [f"{path}.gate_up_proj", f"{path}.down_proj"]
        self.is_sparse = bool(stacks)
        self.factors, targets = {}, set()
        for module, (*lead, outputs, inputs) in (shapes | stacks).items():
            own = own_name(self.model_type, module)
            key = f"{PREFIX}{own}.lora_%s.weight"
            self.factors[key % "A"] = (torch.randn(*lead, rank, inputs) / inputs**0.5).requires_grad_()
            self.factors[key % "B"] = (torch.randn(*lead, outputs, rank) * size).requires_grad_()
            targets.add(own.partition("layers.")[2].partition(".")[2])
        self.targets = sorted(targets)
        config = LoraConfig(
            r=rank,
            lora_alpha=alpha,
            target_modules=modules,
            target_parameters=parameters or None,
            rank_pattern={"gate_up_proj": len(self.parts) * rank} if stacks else {},
            alpha_pattern={"gate_up_proj": len(self.parts) * alpha} if stacks else {},
        )
        self.model = get_peft_model(base, config)

    def keep_stream(self, layer, output):
        self.hidden[layer] = output[0] if isinstance(output, tuple) else output

    def route(self, layer, scores, weights, picks):
        """Keeps the router's own choice, but goes on with the tie-breaker's if that scores as well."""
        self.routes[layer] = scores, weights, picks
        if layer not in self.tie_breakers:
            return None
        real, preferred, tie = self.tie_breakers[layer]
        other = picks.clone()
        other[real] = preferred
        is_tie = (scores.gather(1, picks).sum(1) - scores.gather(1, other).sum(1) < tie)[:, None]
        picks = torch.where(is_tie, other, picks)
        return scores, scores.gather(1, picks).softmax(1), picks

    def save(self, folder):
        Path(folder).mkdir(parents=True, exist_ok=True)
        config = {"peft_type": "LORA", "task_type": "CAUSAL_LM", "r": self.rank}
        config |= {"lora_alpha": self.alpha, "target_modules": self.targets}
        Path(folder, "adapter_config.json").write_text(json.dumps(config, indent=1) + "\n")
        tensors = {name: factor.detach() for name, factor in self.factors.items()}
        save_file(tensors, f"{folder}/adapter_model.safetensors", {"format": "pt"})

    def pair(self, module):
        own = PREFIX + own_name(self.model_type, module)
        return [self.factors[f"{own}.lora_{factor}.weight"] for factor in "AB"]

    def stacked_pair(self, stem, parameter, experts):
        if parameter in ("down_proj", *self.parts):
            a, b = self.pair(f"{stem}.{parameter}")
        else:
            (gate_a, gate_b), (up_a, up_b) = self.pair(f"{stem}.gate_proj"), self.pair(f"{stem}.up_proj")
            a = torch.cat([gate_a, up_a], 1)
            b = torch.stack([torch.block_diag(*both) for both in zip(gate_b, up_b)])
        group = torch.arange(experts) * self.groups // experts
        return a[group].flatten(0, 1), b[group].permute(1, 2, 0).flatten(1)

    def peft_factors(self):
        factors = {}
        for name, module in self.model.named_modules():
            if not hasattr(module, "lora_A"):
                continue
            stem = name.removesuffix(".base_layer")
            if stem.endswith(".experts"):
                a, b = self.stacked_pair(stem, module.parameter_name, module.num_experts)
            else:
                a, b = self.pair(stem)
            factors |= {f"{name}.lora_A.default.weight": a, f"{name}.lora_B.default.weight": b}
        return factors

    def logits(self, ids):
        inputs = {"input_ids": ids, "use_cache": False}
        return torch.func.functional_call(self.model, self.peft_factors(), (), inputs).logits

    def measure(self, rows, at_once=2, ties_as_in=None, tie=TIE):
        """What `lazylora dump` writes, and the gap at the edge of each choice of experts.
        `ties_as_in` is such a dump, whose side a tie between two experts takes."""
        for factor in self.factors.values():
            factor.grad = None
        count = sum(label != MASKED for row in rows for label in row["labels"][1:])
        parts = {}
        for first in range(0, len(rows), at_once):
            ids, labels, real = (
                torch.nn.utils.rnn.pad_sequence([torch.tensor(c) for c in columns], True, padding)
                for columns, padding in (
                    ([row["input_ids"] for row in rows[first : first + at_once]], 0),
                    ([row["labels"] for row in rows[first : first + at_once]], MASKED),
                    ([[True] * len(row["labels"]) for row in rows[first : first + at_once]], False),
                )
            )
            if ties_as_in and self.is_sparse:
                done = sum(len(row["labels"]) for row in rows[:first])
                for layer in range(len(self.layers)):
                    preferred = ties_as_in[f"routing.{layer}.ids"][done : done + real.sum()]
                    self.tie_breakers[layer] = real.flatten(), preferred.long(), tie
            # PyTorch's fp32 softmax over a whole vocabulary is itself off by nearly 1e-5.
            logits = self.logits(ids)[:, :-1].double()
            losses = F.cross_entropy(logits.flatten(0, 1), labels[:, 1:].flatten(), reduction="none")
            (losses.sum() / count).backward()
            found = {"token_loss": F.pad(losses.view(len(ids), -1), (1, 0))[real].float()}
            found |= {f"hidden.{layer}": stream[real] for layer, stream in self.hidden.items()}
            for layer, (scores, weights, picks) in self.routes.items():
                kept = real.flatten()
                picks, order = picks[kept].sort()
                found[f"routing.{layer}.ids"] = picks.int()
                found[f"routing.{layer}.weights"] = weights[kept].gather(1, order)
                found[f"gap.{layer}"] = -scores[kept].topk(picks.shape[1] + 1).values.diff()[:, -1]
            for name, value in found.items():
                parts.setdefault(name, []).append(value.detach())
        self.tie_breakers = {}
        tensors = {name: torch.cat(values) for name, values in parts.items()}
        tensors["loss"] = (tensors["token_loss"].double().sum(0, keepdim=True) / count).float()
        return tensors | {f"grad.{name}": factor.grad.clone() for name, factor in self.factors.items()}

    def train(self, batches, warmup, peak_lr, weight_decay, max_grad_norm, measure=None):
        """One AdamW step for each batch of rows. `measure(step, rows)` may stand in for the method."""
        factors = list(self.factors.values())
        optimizer = torch.optim.AdamW(factors, weight_decay=weight_decay)
        steps = []
        for step, rows in enumerate(batches, 1):
            measured = measure(step, rows) if measure else self.measure(rows)
            loss = measured["loss"].item()
            norm = torch.nn.utils.clip_grad_norm_(factors, max_grad_norm).item()
            optimizer.param_groups[0]["lr"] = lr = learning_rate(step, len(batches), warmup, peak_lr)
            optimizer.step()
            steps.append({"loss": loss, "grad_norm": norm, "lr": lr})
        return steps

    @torch.no_grad()
    def greedy(self, prompt, count):
        """The next tokens, and the narrowest lead of a winning logit."""
        ids, margin = list(prompt), math.inf
        for _ in range(count):
            best = self.logits(torch.tensor([ids]))[0, -1].topk(2)
            ids.append(int(best.indices[0]))
            margin = min(margin, float(best.values[0] - best.values[1]))
        return ids[len(prompt) :], margin
