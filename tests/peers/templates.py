"""Holds each family's real chat template, as TRL ships it, to apply_chat_template. The vocabularies
are small ones that are trained here, around the template's own control tokens.

    python tests/peers/templates.py BUILD_DIR
"""

import importlib.util
import json
import re
import sys
import tempfile
from pathlib import Path

import tokenizers
import transformers
from tokenizers import normalizers, pre_tokenizers
from tokens import ROOT, WORDS, FixedDay, check_texts, ours, random_texts, report
from transformers.utils import chat_template_utils

TEMPLATES = Path(importlib.util.find_spec("trl").origin).parent / "chat_templates"
DEEPSEEK_ENDS = ["<｜end▁of▁sentence｜>"]
GLM_ENDS = ["<|user|>", "<|observation|>"]
# The tokens at which each model stops, with that of a last answer first.
ENDS = {
    "qwen3": ["<|im_end|>"],
    "qwen3_instruct_2507": ["<|im_end|>"],
    "qwen3_5_think": ["<|im_end|>"],
    "gptoss": ["<|return|>", "<|call|>"],
    "deepseekv3_v3": DEEPSEEK_ENDS,
    "deepseekv3_v5": DEEPSEEK_ENDS,
    "deepseekv3_v6": DEEPSEEK_ENDS,
    "glm4moe": GLM_ENDS,
    "glm5": GLM_ENDS,
    "glm5_1": GLM_ENDS,
    "mistral": ["</s>"],
    "mistral_v2": ["</s>"],
}
# These write no reasoning in any turn, though their prompts ask for it.
FORGETFUL = ["deepseekv3_v5", "deepseekv3_v6"]
TURNS = ["Where is the bed?", "Down by the rocks.", "And the çay?", "On the stove, friend."]
CHAT = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(TURNS)]
TEXT = (ROOT / "README.md").read_text().splitlines()


def byte_level():
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=600, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(TEXT, trainer)
    return tokenizer


def sentencepiece(scheme):
    trained = tokenizers.Tokenizer(tokenizers.models.BPE())
    trained.pre_tokenizer = pre_tokenizers.Metaspace()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=600, show_progress=False)
    trained.train_from_iterator([*TEXT, *WORDS], trainer)
    model = json.loads(trained.to_str())["model"]
    spellings = [*(f"<0x{byte:02X}>" for byte in range(256)), *model["vocab"]]
    vocabulary = {spelling: number for number, spelling in enumerate(spellings)}
    merges = list(map(tuple, model["merges"]))
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges, byte_fallback=True))
    if scheme:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False)
    else:
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.decoder = tokenizers.decoders.Sequence(
        [tokenizers.decoders.Replace("▁", " "), tokenizers.decoders.ByteFallback()]
    )
    return tokenizer


def write_folder(folder, name, tokenizer):
    template = (TEMPLATES / f"{name}.jinja").read_text()
    controls = sorted(set(re.findall(r"<[|｜][^<>\s]+?[|｜]>", template)))
    tokenizer.add_special_tokens(["<s>", *ENDS[name], *controls])
    tokenizer.add_tokens([tokenizers.AddedToken(tag, normalized=False) for tag in ("<think>", "</think>")])
    whole = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token=ENDS[name][0], chat_template=template
    )
    whole.save_pretrained(folder)
    ends = {"eos_token_id": whole.convert_tokens_to_ids(ENDS[name])}
    (folder / "generation_config.json").write_text(json.dumps(ends))
    (folder / "chat.jsonl").write_text(json.dumps({"messages": CHAT}) + "\n")
    return whole


def trained_stretches(row):
    marked = [label >= 0 for label in row["labels"]]
    starts = [at for at, is_set in enumerate(marked) if is_set and not marked[at - 1]]
    return [(start, (marked + [False]).index(False, start)) for start in starts]


def check_template(build, name, tokenizer):
    """Each answer is trained once, in the context in which it would be generated, through its end."""
    with tempfile.TemporaryDirectory() as folder:
        whole = write_folder(Path(folder), name, tokenizer)
        got = []
        for row in ours(build, folder, f"{folder}/chat.jsonl"):
            for start, end in trained_stretches(row):
                ids = row["input_ids"]
                answer = whole.decode(ids[start:end])
                got.append((ids[:start], TURNS[2 * len(got) + 1] in answer, ids[end - 1]))
    asking = {"add_generation_prompt": True, "return_dict": False}
    asking |= {"enable_thinking": False} if name == "glm5" else {}  # its only form of a plain answer
    wanted = [(whole.apply_chat_template(CHAT[:at], **asking), True, whole.eos_token_id) for at in (1, 3)]
    return report(f"{name}.jinja gives the prompts of transformers", got, wanted)


def check_reasoning(build, name):
    with tempfile.TemporaryDirectory() as folder:
        whole = write_folder(Path(folder), name, byte_level())
        chat = [turn | {"reasoning": "Think."} if at % 2 else turn for at, turn in enumerate(CHAT)]
        Path(folder, "chat.jsonl").write_text(json.dumps({"messages": chat}) + "\n")
        got = [
            (row["input_ids"][:start], whole.decode(row["input_ids"][start:end]))
            for row in ours(build, folder, f"{folder}/chat.jsonl")
            for start, end in trained_stretches(row)
        ]
    asking = {"add_generation_prompt": True, "return_dict": False, "thinking": True}
    wanted = [
        (whole.apply_chat_template(CHAT[:at], **asking), f"Think.</think>{TURNS[at]}{whole.eos_token}")
        for at in (1, 3)
    ]
    return report(f"{name}.jinja trains reasoning after the prompts of transformers", got, wanted)


def check_sentencepiece(build, scheme):
    with tempfile.TemporaryDirectory() as folder:
        write_folder(Path(folder), "mistral", sentencepiece(scheme))
        texts = random_texts(2000, ["▁", "▁the", "<think>", "</s>"]) + list(filter(None, TEXT))
        return check_texts(build, folder, f"texts under Metaspace {scheme or 'as a normaliser'}", texts)


def main(build):
    transformers.logging.set_verbosity_error()
    chat_template_utils.datetime = FixedDay
    outcomes = [check_sentencepiece(build, scheme) for scheme in ("first", "always", "never", None)]
    for name in ENDS:
        outcomes.append(check_template(build, name, sentencepiece("first") if "mistral" in name else byte_level()))
    outcomes += [check_reasoning(build, name) for name in FORGETFUL]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
