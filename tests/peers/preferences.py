"""Holds DPO, KTO and ORPO to TRL's own trainers: the loss, its gradients, and five steps.

preferences.py BUILD_DIR MODEL
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import datasets
import peft
import torch
import transformers
import trl
from reference import lazylora, learning_rate, load, read_lines, write_lines
from safetensors.torch import load_file
from training import judge, relative
from trl.experimental.orpo import ORPOConfig, ORPOTrainer

STEPS, WARMUP, PEAK_LR, BETA, LIMIT = 5, 1, 1e-4, 0.3, 1e-4
TRAINERS = {
    "dpo": (trl.DPOConfig, trl.DPOTrainer),
    "kto": (trl.KTOConfig, trl.KTOTrainer),
    "orpo": (ORPOConfig, ORPOTrainer),
}
WATCHED = {"reward_chosen": "rewards/chosen", "reward_rejected": "rewards/rejected", "kl": "kl"}
PAIRS = [
    ("What is 2 + 2?", "It is 4.", "It is 22, I think."),
    ("Name a fruit.", "A ripe pear.", "Granite"),
    ("Say hello in Turkish.", "Merhaba!", "Hola."),
]


def rows_for(loss):
    def turn(role, text):
        return [{"role": role, "content": text}]

    if loss == "kto":
        return [
            {"prompt": turn("user", prompt), "completion": turn("assistant", answers[i % 2]), "label": i % 2 == 0}
            for i, (prompt, *answers) in enumerate(PAIRS)
        ]
    return [{"prompt": turn("user", p), "chosen": turn("assistant", c), "rejected": turn("assistant", r)} for p, c, r in PAIRS]


def factors_of(model):
    return {name.replace(".default", ""): factor for name, factor in model.named_parameters() if ".default." in name}


def randomise(model):
    torch.manual_seed(1)
    for name, factor in factors_of(model).items():
        if "lora_B" in name:
            factor.data.normal_(std=0.3 / len(factor))


def make_trainer(loss, folder, work, starts_trained):
    """One that starts trained has its first adapter as the reference, and the other the base."""
    base = load(folder)
    if loss == "orpo":  # it takes PyTorch's softmax, which in fp32 uses up most of the limit
        base.double()
    is_sparse = hasattr(base.config, "num_local_experts")
    targets = ["q_proj", "k_proj", "v_proj", "o_proj", *([] if is_sparse else ["up_proj", "down_proj"])]
    model = peft.get_peft_model(base, peft.LoraConfig(r=4, lora_alpha=8, target_modules=targets, task_type="CAUSAL_LM"))
    if starts_trained:
        randomise(model)
    optimizer = torch.optim.AdamW(factors_of(model).values(), lr=PEAK_LR, weight_decay=0)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: learning_rate(done + 1, STEPS, WARMUP, 1))
    config, kind = TRAINERS[loss]
    settings = {"beta": BETA, "max_steps": STEPS, "per_device_train_batch_size": len(PAIRS), "logging_steps": 1}
    settings |= {"use_cpu": True, "bf16": False, "gradient_checkpointing": False, "save_strategy": "no", "report_to": "none"}
    settings |= {"train_sampling_strategy": "sequential", "disable_tqdm": True, "remove_unused_columns": loss != "orpo"}
    settings |= {} if loss == "orpo" else {"router_aux_loss_coef": 0.0}
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    rows = datasets.Dataset.from_list(rows_for(loss))
    trainer = kind(model=model, args=config(f"{work}/theirs", **settings), train_dataset=rows, processing_class=tokenizer, optimizers=(optimizer, schedule))
    trainer.remove_callback(transformers.PrinterCallback)
    if not starts_trained:
        randomise(model)
    model.save_pretrained(f"{work}/adapter", selected_adapters=["default"])
    write_lines(f"{work}/rows.jsonl", our_rows(loss, trainer))
    return trainer


def our_rows(loss, trainer):
    """In the trainer's order. Its ORPO puts an end token after the template's own, so there we take its tokens."""
    if loss != "orpo":
        return [{key: row[key] for key in rows_for(loss)[0]} for row in trainer.train_dataset]
    sides = "chosen", "rejected"
    return [{side: {key: row[f"{side}_{key}"] for key in ("input_ids", "labels")} for side in sides} for row in trainer.train_dataset]


def check(build, name, folder, loss, work):
    flags = ["--model", folder, "--data", f"{work}/rows.jsonl", "--adapter", f"{work}/adapter"]
    flags += ["--precision", "fp32", "--loss", loss, "--beta", BETA]
    trainer = make_trainer(loss, folder, work, starts_trained=False)
    theirs = trainer.compute_loss(trainer.model, next(iter(trainer.get_train_dataloader())))
    theirs.backward()
    lazylora(build, "dump", *flags, "--out", f"{work}/dump")
    ours = load_file(f"{work}/dump")
    errors = [relative(ours[f"grad.{key}"], factor.grad) for key, factor in factors_of(trainer.model).items()]
    results = [
        judge(f"{name}: {loss}'s loss, {theirs.item():.6f}", relative(ours["loss"], theirs.detach()), LIMIT),
        judge(f"{name}: the worst of its {len(errors)} gradients", torch.tensor(errors).max().item(), LIMIT),
    ]

    trainer = make_trainer(loss, folder, work, starts_trained=True)
    recipe = ["--steps", STEPS, "--warmup", WARMUP, "--lr", PEAK_LR, "--no-shuffle", "--batch-tokens", 1024]
    lazylora(build, "train", *flags, *recipe, "--run", f"{work}/run")
    trainer.train()
    steps = list(zip(read_lines(f"{work}/run/metrics.jsonl"), trainer.state.log_history[:STEPS], strict=True))
    print("# losses:", *(f"{b['loss']:.5f}" for _, b in steps), *(f"kl {b['kl']:.3f}" for _, b in steps if b.get("kl")))
    losses = torch.tensor([abs(a["loss"] / b["loss"] - 1) for a, b in steps])
    watched = torch.tensor([abs(a[key] - b[own]) for a, b in steps for key, own in WATCHED.items() if own in b])
    return [
        *results,
        judge(f"{name}: the worst loss of {STEPS} steps from an adapter", losses.max().item(), LIMIT),
        judge(f"{name}: the worst of {len(watched)} rewards and drifts", watched.max().item(), 10 * LIMIT),
    ]


def tiny_experts(work):
    tests = Path(__file__).resolve().parents[1]
    shutil.copytree(tests / "families/granitemoe/model", work)
    shutil.copytree(tests / "families/tokenizer", work, dirs_exist_ok=True)
    assert json.loads(Path(work, "config.json").read_text())["num_local_experts"] > 1
    return work


def main(build, model):
    datasets.disable_progress_bars()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print(f"# TRL {trl.__version__}, transformers {transformers.__version__}, PEFT {peft.__version__}")
    results = []
    with tempfile.TemporaryDirectory() as work:
        for name, folder in ("tiny experts", tiny_experts(f"{work}/model")), (model, model):
            for loss in TRAINERS:
                results += check(build, name, folder, loss, tempfile.mkdtemp(dir=work))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
