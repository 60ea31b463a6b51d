"""Holds the loss, every gradient, ten AdamW steps and greedy answers to transformers and PEFT, on real weights.

training.py BUILD_DIR MODEL
"""

import json
import math
import sys
import tempfile
from functools import partial

import peft
import torch
import transformers
from reference import TIE, Reference, chat_rows, lazylora, read_lines, write_lines
from safetensors.torch import load_file

ROWS, STEPS, WARMUP, PEAK_LR, ANSWER_TOKENS = 16, 10, 2, 5e-4, 24


def judge(what, error, limit):
    print(f"{'ok' if error <= limit else 'not ok'} {what}: {error:.1e} (limit {limit:.0e})", flush=True)
    return error <= limit


def relative(got, wanted):
    return ((got.double() - wanted.double()).norm() / wanted.double().norm()).item()


def report_routing(ours, theirs):
    layers = [name.split(".")[1] for name in theirs if name.startswith("gap.")]
    if not layers:
        return
    other = torch.stack([(ours[f"routing.{n}.ids"] != theirs[f"routing.{n}.ids"]).any(1) for n in layers])
    gaps = torch.stack([theirs[f"gap.{n}"] for n in layers])
    print(
        f"# {other.any(0).sum()} of {other.shape[1]} tokens were routed differently, in "
        f"{other.sum()} of {other.numel()} choices; the gaps between the logits there: "
        f"{[f'{gap:.0e}' for gap in gaps[other][:12]]}"
    )


def measure_both(build, flags, dump, reference, rows, tie=TIE):
    lazylora(build, "dump", *flags, "--out", dump)
    ours = load_file(dump)
    theirs = reference.measure(rows, ties_as_in=ours, tie=tie)
    report_routing(ours, theirs)
    return ours, theirs


def check_gradients(build, flags, folder, reference, rows):
    ours, theirs = measure_both(build, flags, f"{folder}/dump", reference, rows)
    errors = [relative(ours[name], theirs[name]) for name in theirs if name.startswith("grad.")]
    return [
        judge(f"the loss of {len(rows)} rows, {theirs['loss'].item():.6f}", relative(ours["loss"], theirs["loss"]), 1e-5),
        judge(f"the worst of {len(errors)} gradients", torch.tensor(errors).max().item(), 1e-3),
    ]


def measure_with_our_experts(build, model, folder, reference, step, rows):
    """Dumps a step of our run again, and has the peer take every expert that we chose."""
    adapter = f"{folder}/run/checkpoints/step-{step - 1:06}" if step > 1 else f"{folder}/adapter"
    write_lines(f"{folder}/batch.jsonl", rows)
    flags = ["--model", model, "--data", f"{folder}/batch.jsonl", "--adapter", adapter, "--precision", "fp32"]
    _, theirs = measure_both(build, flags, f"{folder}/dump-{step}", reference, rows, tie=math.inf)
    return theirs


def judge_losses(what, ours, theirs):
    errors = torch.tensor([abs(a["loss"] / b["loss"] - 1) for a, b in zip(ours, theirs)])
    return judge(f"the worst loss of {len(ours)} {what}", errors.max().item(), 1e-3)


def check_steps(build, model, flags, folder, reference, rows):
    """With room for the longest row alone, a step takes the next rows that fit."""
    room = max(len(row["input_ids"]) for row in rows)
    recipe = ["--steps", STEPS, "--warmup", WARMUP, "--lr", PEAK_LR, "--weight-decay", 0.01, "--keep", STEPS]
    lazylora(build, "train", *flags, *recipe, "--no-shuffle", "--batch-tokens", room, "--run", f"{folder}/run")
    ours, batches, waiting = read_lines(f"{folder}/run/metrics.jsonl"), [], rows * STEPS
    for step in ours:
        batches.append([])
        while sum(len(row["input_ids"]) for row in batches[-1]) < step["tokens"]:
            batches[-1].append(waiting.pop(0))
    theirs = reference.train(batches, WARMUP, PEAK_LR, 0.01, 1)
    print("# losses:", " ".join(f"{step['loss']:.4f}" for step in theirs))
    results = [len(ours) == STEPS, judge_losses("AdamW steps", ours, theirs)]
    if reference.is_sparse:
        # After one near tie falls the other way the runs drift apart, which could hide a small fault.
        for name, factor in load_file(f"{folder}/adapter/adapter_model.safetensors").items():
            reference.factors[name].data.copy_(factor)
        measure = partial(measure_with_our_experts, build, model, folder, reference)
        theirs = reference.train(batches, WARMUP, PEAK_LR, 0.01, 1, measure)
        results.append(judge_losses("AdamW steps with our choice of experts", ours, theirs))
    return results


def check_greedy(build, model, reference, tokenizer):
    results = []
    for question in ["Why is the sea salty?", "Türkiye'nin başkenti neresidir?"]:
        flags = ["--chat", "--prompt", question, "--max-tokens", ANSWER_TOKENS, "--precision", "fp32", "--json"]
        ours = json.loads(lazylora(build, "generate", "--model", model, *flags))["ids"]
        prompt = tokenizer.apply_chat_template([{"role": "user", "content": question}], add_generation_prompt=True, return_tensors="pt")
        with reference.model.disable_adapter():
            theirs = reference.model.generate(**prompt, do_sample=False, max_new_tokens=ANSWER_TOKENS)
        theirs = theirs[0, prompt["input_ids"].shape[1] :].tolist()
        results.append(ours == theirs)
        print(f"{'ok' if ours == theirs else 'not ok'} {len(theirs)} greedy tokens: {tokenizer.decode(ours)!r}", flush=True)
    return results


def main(build, model):
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    rows, source = chat_rows(tokenizer, ROWS)
    print(f"# {model}, transformers {transformers.__version__}, PEFT {peft.__version__}")
    print(f"# {sum(len(row['input_ids']) for row in rows)} tokens of {source}; rank 16 on every linear map")
    # The eager loop makes a gradient of all the experts for each one, which takes an hour on Granite.
    is_sparse = hasattr(transformers.AutoConfig.from_pretrained(model), "num_local_experts")
    reference = Reference(model, 16, 32, size=0.002, experts="grouped_mm" if is_sparse else "eager")
    with tempfile.TemporaryDirectory() as folder:
        write_lines(f"{folder}/rows.jsonl", rows)
        reference.save(f"{folder}/adapter")
        flags = ["--model", model, "--data", f"{folder}/rows.jsonl", "--adapter", f"{folder}/adapter"]
        flags += ["--precision", "fp32"]
        results = check_gradients(build, flags, folder, reference, rows)
        results += check_steps(build, model, flags, folder, reference, rows)
    results += check_greedy(build, model, reference, tokenizer)
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
