"""Holds GGUF adapters to llama.cpp, on base models that its own converter has written.

    python tests/peers/gguf_adapters.py BUILD_DIR [NAME...]       # a tiny model of each family
    python tests/peers/gguf_adapters.py BUILD_DIR --real MODEL    # the manual's walk, on real weights
"""

import contextlib
import importlib
import io
import json
import logging
import math
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import tiny_models
import torch
import transformers
from reference import MASKED, lazylora, read_lines, write_lines
from safetensors.torch import load_file

CONVERTER = Path(shutil.which("convert_hf_to_gguf.py"))
sys.path[:0] = [str(CONVERTER.parent), str(CONVERTER.parent / "gguf-py")]
gguf, conversion = map(importlib.import_module, ("gguf", "conversion"))

ROOT = Path(__file__).resolve().parents[2]
TOLERANCE = 0.01  # of the perplexity
FAR_OFF = 1.5  # the base model's perplexity over the adapter's, at the least
# Of a typical token's loss, which shows one small module in a wrong order. llama.cpp keeps its keys in fp16.
TOKEN_TOLERANCE = 2e-3
RARE_TARGETS = ("gate", "router", "shared_expert_gate", "in_proj_ba", "in_proj_a", "in_proj_b")

# llama.cpp takes only the options that the published models have, under their configs' keys.
PLAIN_ROPE = {"rope_parameters": {"rope_type": "default", "rope_theta": 800.0}}
DELTA = {"linear_key_head_dim": 16, "linear_value_head_dim": 16, "num_hidden_layers": 4, "full_attention_interval": 4}
DEEPSEEK = PLAIN_ROPE | {"scoring_func": "sigmoid"}
FAMILIES = {
    "llama": {"rope_parameters": tiny_models.LLAMA3_ROPE | {"original_max_position_embeddings": 8192}, "max_position_embeddings": 32768},
    "granitemoe": {"num_key_value_heads": 2},
    "qwen3": PLAIN_ROPE,
    "qwen3_moe": {"mlp_only_layers": [], "attention_bias": False},
    "mixtral": {"sliding_window": None},
    "olmoe": {"num_key_value_heads": 4},
    "gpt_oss": PLAIN_ROPE | {"swiglu_limit": 7.0, "head_dim": 16, "num_attention_heads": 2, "num_key_value_heads": 1},
    "qwen3_next": DELTA | {"mlp_only_layers": []},
    "qwen3_5_moe": DELTA | {"rope_parameters": tiny_models.MROPE | {"partial_rotary_factor": 0.25}, "head_dim": 32},
    "deepseek_v3": DEEPSEEK,
    "kimi_k25": DEEPSEEK,
    "glm4_moe": {"num_nextn_predict_layers": 0},
    "glm_moe_dsa": {"indexer_types": ["full"] * 3},
    "kimi_linear": None,  # the oracle's
}


def write_model(name, folder):
    if FAMILIES[name] is None:
        return shutil.copytree(ROOT / "tests/oracle/cases" / name / "model", folder)
    model_type, settings, scheme = tiny_models.MODELS[name]
    nested = "text_config" in settings
    changes = {"text_config": settings["text_config"] | FAMILIES[name]} if nested else FAMILIES[name]
    tiny_models.MODELS[name] = (model_type, settings | changes, scheme)
    return tiny_models.write_model(name, folder)


@torch.inference_mode()
def convert(folder, out):
    """As convert_hf_to_gguf.py does, but without a vocabulary: the rows are token ids."""
    config = conversion.ModelBase.load_hparams(folder, False)
    name = conversion.get_model_architecture(config, conversion.ModelType.TEXT)
    converter = conversion.get_model_class(name.replace("Kimi_K", "KimiK"))(folder, gguf.LlamaFileType.ALL_F32, out, eager=True)

    def set_vocab():
        converter.gguf_writer.add_tokenizer_model("none")
        converter.gguf_writer.add_vocab_size(converter.hparams["vocab_size"])

    converter.set_vocab = set_vocab
    with contextlib.redirect_stderr(io.StringIO()):  # its progress bar
        converter.write()


def counting_rows(count):
    """A task that holds beyond the training rows: count up among a few tokens, by one or two."""
    for _ in range(count):
        ids = [random.randrange(12)]
        while len(ids) < 40:
            ids.append((ids[-1] + random.choice((1, 2))) % 12)
        ids = [token + 3 for token in ids]
        yield {"input_ids": ids, "labels": [MASKED] + ids[1:]}


def their_losses(work, *adapters):
    script = Path(__file__).with_name("llama_losses.py")
    command = [sys.executable, script, work / "base.gguf", work / "heldout.jsonl", *adapters]
    done = subprocess.run(command, check=False, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr[-1500:]
    return json.loads(done.stdout)


def compare(build, model, work, dtypes):
    """Exports the run in `work` in each type, the most exact first."""
    rows = work / "heldout.jsonl"
    exact = ("--model", model, "--adapter", work / "run", "--data", rows, "--precision", "fp32", "--threads", 1)
    lazylora(build, "dump", *exact, "--memory", "3G", "--out", work / "dump")
    labels = torch.tensor([label for row in read_lines(rows) for label in row["labels"]])
    ours = load_file(work / "dump")["token_loss"][labels >= 0].tolist()
    for dtype in dtypes:
        lazylora(build, "export", *exact[:4], "--format", "gguf", "--dtype", dtype, "--out", work / dtype)
    base, *theirs = their_losses(work, *(work / dtype / "adapter.gguf" for dtype in dtypes))

    def perplexity(losses):
        assert len(losses) == len(ours)
        return math.exp(statistics.fmean(losses))

    offs = [perplexity(losses) / perplexity(ours) - 1 for losses in theirs]
    typical = statistics.median(abs(a - b) for a, b in zip(ours, theirs[0]))
    said = f"held-out perplexity {perplexity(ours):.4f} on {len(ours)} tokens; llama.cpp's is off by "
    said += ", ".join(f"{100 * off:+.3f} % in {dtype}" for off, dtype in zip(offs, dtypes))
    said += f", a typical token's loss by {typical:.1e}; without the adapter it is {perplexity(base):.1f}"
    assert max(map(abs, offs)) < TOLERANCE and perplexity(base) > FAR_OFF * perplexity(ours), said
    return said, typical


def check_tiny(build, name, work):
    random.seed(1)
    torch.manual_seed(1)
    model = work / "model"
    write_model(name, model)
    convert(model, work / "base.gguf")
    write_lines(work / "train.jsonl", counting_rows(24))
    write_lines(work / "heldout.jsonl", counting_rows(8))
    words = {word for shard in model.glob("*.safetensors") for key in load_file(shard) for word in key.split(".")}
    targets = ",".join(["default", *(target for target in RARE_TARGETS if target in words)])
    groups = 2 if words & {"experts", "input_linear"} else 1
    lazylora(build, "train", "--model", model, "--data", work / "train.jsonl", "--run", work / "run", "--threads", 1,
             "--for", "llama.cpp", "--targets", targets, "--expert-groups", groups, "--rank", 4, "--alpha", 6,
             "--steps", 6, "--batch-tokens", 160, "--lr", 3e-2)  # fmt: skip
    said, typical = compare(build, model, work, ("fp32", "fp16", "bf16", "q8_0"))
    assert typical < TOKEN_TOLERANCE, said
    names = [tensor.name for tensor in gguf.GGUFReader(work / "fp16/adapter.gguf").tensors]
    assert groups == 1 or any("ffn_down_exps" in tensor for tensor in names)
    return f"{len(names)} tensors, {said}"


def check_real(build, name, work):
    setup, walk = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/walkthrough.md").read_text(), re.DOTALL)[1:3]
    commands = walk.splitlines()
    assert len(commands) <= 6 and commands[0].startswith("lazylora plan") and commands[-1].startswith("llama-cli")
    (work / "pipelines").symlink_to(ROOT / "pipelines")
    script = re.sub(r"^model=.*", f"model={name}", setup) + walk
    path = os.pathsep.join([str(Path(build, "bin").resolve()), str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(["bash", "-ec", script], check=False, cwd=work, env=os.environ | {"PATH": path},
                          stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")  # fmt: skip
    assert done.returncode == 0, done.stderr[-1500:]
    answer = re.search(r"Aye, friend\..*", done.stdout.rpartition("Where is the boat?")[2])
    assert answer, done.stdout[-500:]
    (work / "tuned/base.gguf").rename(work / "base.gguf")
    (work / "my-run/best").rename(work / "run")
    rows = work / "heldout.jsonl"
    rows.write_text(lazylora(build, "tokenize", "--model", name, "--data", rows))
    said, _ = compare(build, name, work, ("fp16",))
    return f"{len(commands)} commands lead to '{answer[0]}'; {said}"


def main(build, *names):
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    check, names = (check_real, names[1:]) if "--real" in names else (check_tiny, names or FAMILIES)
    failed = False
    for name in names:
        with tempfile.TemporaryDirectory() as work:
            try:
                print(f"ok {name} in llama.cpp: {check(build, name, Path(work))}", flush=True)
            except (Exception, SystemExit) as problem:  # noqa: BLE001  (the other families go on)
                traceback.print_exc(-4)
                print(f"not ok {name} in llama.cpp: {problem!r:.300}", flush=True)
                failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
