"""DistilGPT-2 in NumPy, with the steps that cykernels can do written twice: with it and without."""

import json
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizing import load_tokenizer

import cykernels as ck

Array = NDArray[Any]
MODEL, LAYERS, HEADS, WIDTH, CONTEXT = "distilbert/distilgpt2", 6, 12, 768, 1024
SCALE = (WIDTH // HEADS) ** -0.5


class WithCykernels:
    def embed(self, ids: Array, table: Any) -> Array:
        return ck.embedding(ids, table)

    def linear(self, x: Array, table: Any, bias: Array | None = None) -> Array:
        return ck.linear(x, table, bias)

    def attend(self, q: Array, k: Array, v: Array) -> Array:
        if q.shape[1] == 1:  # The products are tiny, so one call for all heads is fastest.
            return ck.softmax(q @ k.mT, scale=SCALE) @ v
        mixed = np.empty(q.shape, np.float32)
        for head in range(HEADS):
            scores = ck.linear(q[head], k[head])
            ck.softmax(scores, scale=SCALE, causal=True, out=scores)
            ck.linear(scores, v[head].T, out=mixed[head])
        return mixed

    def losses(self, x: Array, table: Any, labels: Array) -> Array:
        return ck.linear_cross_entropy(x, table, labels, reduction="none")

    def draw(self, logits: Array, top_p: float, rng: np.random.Generator) -> int:
        return int(ck.sample(logits, top_p=top_p, rng=rng))


class WithNumPy:
    """The same, in place wherever it can be, which is faster than SciPy's functions."""

    future = np.triu(np.full((CONTEXT, CONTEXT), -np.inf, np.float32), 1)

    def embed(self, ids: Array, table: Array) -> Array:
        return table.take(ids, 0)

    def linear(self, x: Array, table: Array, bias: Array | None = None) -> Array:
        y = x @ table.T
        if bias is not None:
            y += bias
        return y

    def attend(self, q: Array, k: Array, v: Array) -> Array:
        queries, keys = q.shape[1], k.shape[1]
        mixed, step = np.empty(q.shape, np.float32), HEADS if queries == 1 else 1
        for heads in (slice(first, first + step) for first in range(0, HEADS, step)):
            scores = (q[heads] * SCALE) @ k[heads].mT  # One head's stay in cache.
            scores += self.future[keys - queries : keys, :keys]
            scores -= scores.max(-1, keepdims=True)
            np.exp(scores, out=scores)
            mixed[heads] = scores @ v[heads] / scores.sum(-1, keepdims=True)
        return mixed

    def losses(self, x: Array, table: Array, labels: Array) -> Array:
        logits = x @ table.T
        logits -= logits.max(-1, keepdims=True)
        right = logits[np.arange(len(labels)), labels]
        return np.log(np.exp(logits, out=logits).sum(-1)) - right

    def draw(self, logits: Array, top_p: float, rng: np.random.Generator) -> int:
        weights = np.exp(logits - logits.max())
        ranked = np.sort(weights)[::-1]  # Several times faster than argsort.
        running = ranked.cumsum(dtype=np.float64)
        kept = np.flatnonzero(weights >= ranked[running.searchsorted(top_p * running[-1])])
        running = weights[kept].cumsum(dtype=np.float64)
        return int(kept[running.searchsorted(rng.random() * running[-1], "right")])


Ops = WithCykernels | WithNumPy


def download() -> tuple[str, Any]:
    """The path of the model's weights, and its tokeniser."""
    tokenizer = load_tokenizer(hf_hub_download(MODEL, "tokenizer.json"))
    return hf_hub_download(MODEL, "model.safetensors"), tokenizer


def is_table(name: str) -> bool:
    return name == "wte.weight" or (".c_" in name and name.endswith(".weight"))


def load_weights(path: str, mapped: bool) -> dict[str, Any]:
    """Map or read a safetensors file. Each table is given a row for each of its outputs.

    This file's arrays are unaligned. If they are mapped, NumPy copies them for every product.
    """
    with open(path, "rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    data = (
        np.memmap(path, mode="r", offset=start) if mapped else np.fromfile(path, "u1", offset=start)
    )
    weights = {}
    for name, entry in header.items():
        if name.startswith("transformer."):
            array = np.ndarray(entry["shape"], "<f4", data, entry["data_offsets"][0])
            weights[name.removeprefix("transformer.")] = array.T if ".c_" in name else array
    return weights


def quantized(weights: dict[str, Any], layers: str, head: str) -> dict[str, Any]:
    """With a format for the layers' tables, and one for the word table, which is also the head."""
    formats = {name: layers for name in weights if is_table(name)} | {"wte.weight": head}
    return weights | {
        name: ck.quantize(weights[name], format=format)
        for name, format in formats.items()
        if format != "float32"
    }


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


def empty_cache(length: int) -> Array:
    """Room for the keys and values of so many tokens."""
    return np.empty((LAYERS, 2, HEADS, length, WIDTH // HEADS), np.float32)


def hidden_states(ops: Ops, weights: dict[str, Any], ids: Array, cache: Array, start: int) -> Array:
    """Run the layers on the tokens from position `start` on. `cache` holds the earlier ones."""

    def linear(name: str, x: Array) -> Array:
        return ops.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def normalize(name: str, x: Array) -> Array:
        x = x - x.sum(-1, keepdims=True) / WIDTH
        x /= np.sqrt(np.vecdot(x, x)[:, None] / WIDTH + 1e-5)
        x *= weights[f"{name}.weight"]
        x += weights[f"{name}.bias"]
        return x

    end = start + len(ids)
    x = ops.embed(ids, weights["wte.weight"]) + weights["wpe.weight"][start:end]
    for number, seen in enumerate(cache):
        layer = f"h.{number}"
        mixed = linear(f"{layer}.attn.c_attn", normalize(f"{layer}.ln_1", x))
        mixed = mixed.reshape(len(ids), 3, HEADS, -1).transpose(1, 2, 0, 3)
        seen[:, :, start:end] = mixed[1:]
        mixed = ops.attend(mixed[0], seen[0, :, :end], seen[1, :, :end])
        x += linear(f"{layer}.attn.c_proj", mixed.transpose(1, 0, 2).reshape(x.shape))
        hidden = gelu(linear(f"{layer}.mlp.c_fc", normalize(f"{layer}.ln_2", x)))
        x += linear(f"{layer}.mlp.c_proj", hidden)
    return normalize("ln_f", x)
