"""A DPO run of a real model with default flags, on made-up pairs that prefer metric units; and with
--peer, the time and memory of its steps against TRL's, on the same pairs.

dpo_against_trl.py BUILD_DIR MODEL [--peer]
"""

import itertools
import json
import os
import random
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from against_peft import ATTENTION, KEEP_PAGES, describe

TRAINED = ["bridge", "river", "table", "rope", "ladder", "fence", "canoe", "tunnel", "pier", "carpet", "mast", "hedge"]
HELD_OUT = ["cable", "runway", "bench", "canal", "wall", "hose"]
QUESTIONS = ["How long is the {}?", "What is the length of the old {}?", "Do you know how long our {} is?"]
ANSWERS = ["The {thing} is about {size} long.", "It measures {size} from end to end.", "Roughly {size}, by the last survey of the {thing}."]
UNITS = ["metres", "centimetres", "kilometres"], ["feet", "yards", "inches", "miles"]
TIMED_PAIRS, TIMED_STEPS = 8, 3
FASTEST_TYPE = "bfloat16" if "avx512_bf16" in Path("/proc/cpuinfo").read_text() else "float32"


def make_pairs(things, count):
    """The sides differ in wording and number at random, and always in their units."""
    pairs = []
    for _ in range(count):
        thing = random.choice(things)
        sides = [random.choice(ANSWERS).format(thing=thing, size=f"{random.randint(2, 90)} {random.choice(units)}") for units in UNITS]
        chosen, rejected = ([{"role": "assistant", "content": side}] for side in sides)
        pairs.append({"prompt": [{"role": "user", "content": random.choice(QUESTIONS).format(thing)}], "chosen": chosen, "rejected": rejected})
    return pairs


def write(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def train(build, model, run, *flags):
    command = [f"{build}/tools/peak-memory", "1000", f"{build}/bin/lazylora", "train", "--model", model, "--run", run, *map(str, flags)]
    said = subprocess.run(command, check=True, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True).stderr
    return read(f"{run}/metrics.jsonl"), int(re.findall(r"peak\D*(\d+)", said)[-1])


def learn(build, model, folder):
    data, held_out = write(f"{folder}/train.jsonl", make_pairs(TRAINED, 100)), write(f"{folder}/held.jsonl", make_pairs(HELD_OUT, 40))
    steps, _ = train(build, model, f"{folder}/run", "--data", data, "--eval-data", held_out)
    print(f"100 pairs in {len(steps)} steps; 40 held-out pairs about other things:")
    for line in read(f"{folder}/run/eval.jsonl"):
        print(" ", *(f"{key} {value:.4g}" for key, value in line.items() if key == "step" or key.startswith(("loss", "reward", "logp"))))


def peer_steps(model, pairs, checkpoints):
    import datasets
    import peft
    import torch
    import transformers
    import trl

    torch.set_num_threads(len(os.sched_getaffinity(0)))
    is_sparse = hasattr(transformers.AutoConfig.from_pretrained(model), "num_local_experts")
    options = {"experts_implementation": "grouped_mm"} if is_sparse else {}
    base = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=getattr(torch, FASTEST_TYPE), **options)
    targets = {"target_modules": ATTENTION if is_sparse else [*ATTENTION, "gate_proj", "up_proj", "down_proj"]}
    targets |= {"target_parameters": ["experts.gate_up_proj", "experts.down_proj"]} if is_sparse else {}
    ends = []

    class Clock(transformers.TrainerCallback):
        def on_train_begin(self, *_, **__):
            ends.append(time.monotonic())

        on_step_end = on_train_begin

    with tempfile.TemporaryDirectory() as folder:
        settings = {"per_device_train_batch_size": TIMED_PAIRS, "max_steps": TIMED_STEPS, "learning_rate": 5e-5, "router_aux_loss_coef": 0.0}
        settings |= {"use_cpu": True, "bf16": False, "gradient_checkpointing": checkpoints, "save_strategy": "no", "report_to": "none"}
        rows, adapter = datasets.Dataset.from_list(pairs), peft.LoraConfig(r=16, lora_alpha=32, **targets)
        trl.DPOTrainer(base, args=trl.DPOConfig(folder, **settings), train_dataset=rows, peft_config=adapter, callbacks=[Clock()]).train()
    return {"seconds": [b - a for a, b in itertools.pairwise(ends)], "bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024}


def race(build, model, folder):
    pairs = make_pairs(TRAINED, TIMED_PAIRS * TIMED_STEPS)
    data = write(f"{folder}/pairs.jsonl", pairs)
    listing = subprocess.run([f"{build}/bin/lazylora", "tokenize", "--model", model, "--data", data], check=True, capture_output=True, text=True)
    sides = [side for line in listing.stdout.splitlines() for side in json.loads(line).values()]
    lengths = [len(side["input_ids"]) for side in sides]
    room = max(sum(lengths[first : first + 2 * TIMED_PAIRS]) for first in range(0, len(sides), 2 * TIMED_PAIRS))
    flags = "--batch-tokens", room, "--no-shuffle", "--memory", "1G"
    steps, peak = train(build, model, f"{folder}/dpo", "--data", data, *flags)
    supervised, _ = train(build, model, f"{folder}/sft", "--data", write(f"{folder}/sides.jsonl", sides), *flags)
    print(f"{TIMED_PAIRS} pairs a step, of", *(step["tokens"] for step in steps), "tokens")
    for name, run in ("DPO", steps), ("supervised, on the same rows", supervised):
        print(f"{name}: steps read", *(f"{step['bytes_read'] / 1e9:.3f}" for step in run), "GB")
    ours = describe("lazylora", {"seconds": [step["seconds"] for step in steps], "bytes": peak})
    for checkpoints in True, False:
        given = json.dumps([model, pairs, checkpoints])
        done = subprocess.run([sys.executable, __file__], check=False, input=given, env=os.environ | KEEP_PAGES, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        name = f"TRL in {FASTEST_TYPE} {'with' if checkpoints else 'without'} gradient checkpointing"
        if done.returncode:
            print(f"{name} ended with status {done.returncode}")
            continue
        peer = json.loads(done.stdout.splitlines()[-1])
        print(f"  in the last step, {describe(name, peer) / ours:.2f} times as fast in {peak / peer['bytes']:.2f} of the memory")


if __name__ == "__main__":
    random.seed(0)
    if len(sys.argv) == 1:
        print(json.dumps(peer_steps(*json.load(sys.stdin))))
    else:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as work:
            (race if "--peer" in sys.argv else learn)(*sys.argv[1:3], work)
