"""The examples' Llama in llama.cpp, to compare its time.

It reads the very same quantised weights. cykernels does the sampling and the loss for it too, so
only the model differs.
"""

import argparse
import tempfile
from pathlib import Path

import llama_cpp as lc
import llama_files
import numpy as np
from llama import Array, Llama
from timing import Stopwatch

import cykernels as ck

QUIET = lc.llama_log_callback(lambda level, text, data: None)


class Model:
    def __init__(self, path: Path | str, length: int) -> None:
        """With room for `length` tokens."""
        lc.llama_log_set(QUIET, None)
        lc.llama_backend_init()
        model = lc.llama_model_load_from_file(bytes(Path(path)), lc.llama_model_default_params())
        if not model:
            raise ValueError(f"llama.cpp cannot load {path}")
        options = lc.llama_context_default_params()
        options.n_ctx = options.n_batch = length
        options.n_threads = options.n_threads_batch = ck.get_num_threads()
        self.context = lc.llama_init_from_model(model, options)
        self.batch = lc.llama_batch_init(length, 0, 1)
        self.n_words = lc.llama_vocab_n_tokens(lc.llama_model_get_vocab(model))

    def logits(self, ids: list[int], start: int, n_last: int) -> Array:
        """Run the tokens from position `start` on, and return the logits of the last ones."""
        if start == 0:
            lc.llama_memory_clear(lc.llama_get_memory(self.context), False)
        batch = self.batch
        batch.n_tokens = len(ids)
        for place, token in enumerate(ids):
            batch.token[place], batch.pos[place] = token, start + place
            batch.n_seq_id[place], batch.seq_id[place][0] = 1, 0
            batch.logits[place] = place >= len(ids) - n_last
        if status := lc.llama_decode(self.context, batch):
            raise RuntimeError(f"llama_decode returned {status}")
        return np.ctypeslib.as_array(lc.llama_get_logits(self.context), (n_last, self.n_words))


def read_variants(
    options: argparse.Namespace, ours: dict[str, Llama], length: int
) -> dict[str, Model]:
    if options.gguf:
        return {"the GGUF file": Model(options.gguf, length)}
    models = {}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for format in ("Q8_0", "Q4_0"):
            llama_files.write_gguf(ours[format], path := Path(folder, format))
            models[format] = Model(path, length)
    return models


def generate(
    model: Model, prompt: list[int], count: int, top_p: float, watch: Stopwatch
) -> list[int]:
    rng, ids, done = np.random.default_rng(0), list(prompt), 0
    for _ in range(count):
        (logits,), done = model.logits(ids[done:], done, 1), len(ids)
        watch.lap("model")
        ids.append(int(ck.sample(logits, top_p=top_p, rng=rng)))
        watch.lap("sampling")
    return ids[len(prompt) :]


def perplexity(model: Model, windows: list[Array], watch: Stopwatch) -> float:
    total = 0.0
    for ids in windows:
        logits = model.logits(ids[:-1].tolist(), 0, len(ids) - 1)
        total += float(ck.cross_entropy(logits, ids[1:], reduction="sum"))
    watch.lap("all")
    return float(np.exp(total / sum(len(ids) - 1 for ids in windows)))
