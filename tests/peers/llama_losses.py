"""Prints, as JSON, the loss of each labelled token under llama.cpp's library: a list for the base
model, and one for each adapter. Its own llama-perplexity takes neither token ids nor labels.

    python tests/peers/llama_losses.py BASE.gguf ROWS.jsonl [ADAPTER.gguf...]
"""

import json
import shutil
import sys
from ctypes import CDLL, POINTER, Structure, byref, c_float, c_int8, c_int32, c_size_t, c_void_p
from pathlib import Path

import numpy as np

CONTEXT = 512


class Options(Structure):
    """Room for the options of a model or of a context, whose first is the context's length."""

    _fields_ = (("words", c_int32 * 256),)


class Batch(Structure):
    _fields_ = (
        ("n_tokens", c_int32),
        ("token", POINTER(c_int32)),
        ("embd", c_void_p),
        ("pos", POINTER(c_int32)),
        ("n_seq_id", POINTER(c_int32)),
        ("seq_id", POINTER(POINTER(c_int32))),
        ("logits", POINTER(c_int8)),
    )


class Llama:
    def __init__(self, base):
        prefix = Path(shutil.which("llama-cli")).resolve().parents[1]
        self.library = CDLL(prefix / "lib/libllama.so")
        self.call(None, "backend_init")
        self.model = self.open("model_load_from_file", base.encode(), self.call(Options, "model_default_params"))
        options = self.call(Options, "context_default_params")
        options.words[0] = CONTEXT
        self.context = self.open("init_from_model", self.model, options)
        self.call(None, "set_n_threads", self.context, 1, 1)
        self.vocabulary = self.call(c_int32, "vocab_n_tokens", self.open("model_get_vocab", self.model))
        self.batch = self.call(Batch, "batch_init", CONTEXT, 0, 1)

    def call(self, result, name, *arguments):
        function = getattr(self.library, f"llama_{name}")
        function.restype = result
        return function(*arguments)

    def open(self, name, *arguments):
        pointer = self.call(c_void_p, name, *arguments)
        assert pointer, f"llama_{name} failed"
        return c_void_p(pointer)

    def apply(self, path):
        adapter = self.open("adapter_lora_init", self.model, path.encode())
        assert not self.call(c_int32, "set_adapters_lora", self.context, byref(adapter), c_size_t(1), byref(c_float(1)))

    def losses(self, row):
        ids, labels, batch = row["input_ids"][:-1], row["labels"][1:], self.batch
        assert len(ids) <= CONTEXT
        batch.n_tokens = len(ids)
        for at, token in enumerate(ids):
            batch.token[at], batch.pos[at], batch.logits[at] = token, at, labels[at] >= 0
            batch.n_seq_id[at], batch.seq_id[at][0] = 1, 0
        self.call(None, "memory_clear", self.open("get_memory", self.context), True)
        assert not self.call(c_int32, "decode", self.context, batch)
        for at, label in enumerate(labels):
            if label >= 0:
                pointer = self.call(POINTER(c_float), "get_logits_ith", self.context, at)
                logits = np.ctypeslib.as_array(pointer, (self.vocabulary,)).astype(np.float64)
                yield float(np.log(np.exp(logits - logits.max()).sum()) + logits.max() - logits[label])


def main(base, rows_path, *adapters):
    llama = Llama(base)
    rows = [json.loads(line) for line in Path(rows_path).read_text().splitlines()]
    results = []
    for adapter in (None, *adapters):
        if adapter:
            llama.apply(adapter)
        results.append([loss for row in rows for loss in llama.losses(row)])
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
