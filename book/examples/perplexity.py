"""The perplexity of DistilGPT-2 on a text, with the model written in NumPy."""

import sys
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file
from timing import Stopwatch, make_parser, race, report
from tokenizers import Tokenizer

import cykernels as ck

Array = NDArray[Any]
MODEL, LAYERS, HEADS, CONTEXT = "distilbert/distilgpt2", 6, 12, 1024


class WithCykernels:
    def embed(self, ids: Array, table: Array) -> Array:
        return ck.embedding(ids, table)

    def attend(self, scores: Array, scale: float) -> Array:
        return ck.softmax(scores, scale=scale, causal=True, out=scores)

    def losses(self, logits: Array, labels: Array) -> Array:
        return ck.cross_entropy(logits, labels, reduction="none")


class WithNumPy:
    """The same, in place wherever it can be, which is faster than SciPy's functions."""

    future = np.triu(np.full((CONTEXT, CONTEXT), -np.inf, np.float32), 1)

    def embed(self, ids: Array, table: Array) -> Array:
        return table.take(ids, 0)

    def attend(self, scores: Array, scale: float) -> Array:
        length = scores.shape[-1]
        scores *= scale
        scores += self.future[:length, :length]
        scores -= scores.max(-1, keepdims=True)
        np.exp(scores, out=scores)
        scores /= scores.sum(-1, keepdims=True)
        return scores

    def losses(self, logits: Array, labels: Array) -> Array:
        logits -= logits.max(-1, keepdims=True)
        right = logits[np.arange(len(labels)), labels]
        return np.log(np.exp(logits, out=logits).sum(-1)) - right


Ops = WithCykernels | WithNumPy


def gelu(x: Array) -> Array:
    y = x * x
    y *= 0.044715 * (2 / np.pi) ** 0.5
    y += (2 / np.pi) ** 0.5
    y *= x
    np.tanh(y, out=y)
    y += 1
    y *= x
    y /= 2
    return y


def token_losses(ops: Ops, weights: dict[str, Array], ids: Array, watch: Stopwatch) -> Array:
    """Minus the log-probability of each token after the first."""

    def linear(name: str, x: Array) -> Array:
        y = x @ weights[f"{name}.weight"]
        y += weights[f"{name}.bias"]
        return y

    def normalize(name: str, x: Array) -> Array:
        x = x - x.mean(-1, keepdims=True)
        x /= np.sqrt(np.vecdot(x, x)[:, None] / x.shape[1] + 1e-5)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    length = len(ids) - 1
    x = ops.embed(ids[:-1], weights["wte.weight"]) + weights["wpe.weight"][:length]
    for layer in (f"h.{number}" for number in range(LAYERS)):
        mixed = linear(f"{layer}.attn.c_attn", normalize(f"{layer}.ln_1", x))
        q, k, v = mixed.reshape(length, 3, HEADS, -1).transpose(1, 2, 0, 3)
        scores = q @ k.mT
        watch.lap("matrix products and the rest")
        shares = ops.attend(scores, q.shape[-1] ** -0.5)
        watch.lap("softmax and loss")
        x += linear(f"{layer}.attn.c_proj", (shares @ v).transpose(1, 0, 2).reshape(length, -1))
        hidden = gelu(linear(f"{layer}.mlp.c_fc", normalize(f"{layer}.ln_2", x)))
        x += linear(f"{layer}.mlp.c_proj", hidden)
    logits = normalize("ln_f", x) @ weights["wte.weight"].T
    watch.lap("matrix products and the rest")
    losses = ops.losses(logits, ids[1:])
    watch.lap("softmax and loss")
    return losses


def windows_of(text: str, tokenizer_file: str) -> list[Array]:
    ids = np.array(Tokenizer.from_file(tokenizer_file).encode(text).ids)
    return [ids[start : start + CONTEXT] for start in range(0, len(ids) - 1, CONTEXT)]


def perplexity(ops: Ops, text: str, files: dict[str, str], watch: Stopwatch) -> float:
    stored = load_file(files["model.safetensors"])
    weights = {name.removeprefix("transformer."): array for name, array in stored.items()}
    windows = windows_of(text, files["tokenizer.json"])
    watch.lap("load and tokenise")
    losses = np.concatenate([token_losses(ops, weights, ids, watch) for ids in windows])
    return float(np.exp(losses.mean(dtype=np.float64)))


def perplexity_by_transformers(windows: list[Array]) -> float:
    import torch
    from transformers import AutoModelForCausalLM

    model, total = AutoModelForCausalLM.from_pretrained(MODEL).eval(), 0.0
    with torch.no_grad():
        for ids in (torch.from_numpy(window)[None] for window in windows):
            total += model(ids, labels=ids).loss.item() * (ids.numel() - 1)
    return float(np.exp(total / sum(len(window) - 1 for window in windows)))


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--text", type=Path, help="by default, a part of Python's own manual")
    parser.add_argument("--check", action="store_true", help="compare with transformers")
    options = parser.parse_args()
    text = options.text.read_text("utf-8") if options.text else topics["execmodel"][:6000]
    files = {name: hf_hub_download(MODEL, name) for name in ("model.safetensors", "tokenizer.json")}
    if not (windows := windows_of(text, files["tokenizer.json"])):
        parser.error("the text must have two tokens or more")

    both = {"cykernels": WithCykernels(), "NumPy": WithNumPy()}
    runs = race({n: partial(perplexity, ops, text, files) for n, ops in both.items()}, options.runs)
    note = f"The text has {sum(map(len, windows))} tokens."
    if options.check:
        expected = perplexity_by_transformers(windows)
        note += f" The transformers library gives a perplexity of {expected:.4f}."
        for name, run in runs.items():
            if not abs(run["result"] / expected - 1) <= 1e-3:
                sys.exit(f"{note} With {name} it is {run['result']}, which is over 0.1% off.")
    report("perplexity", runs, note, options.record)


if __name__ == "__main__":
    main()
