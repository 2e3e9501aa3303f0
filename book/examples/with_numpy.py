"""The examples' calls of cykernels, in careful NumPy and SciPy, to compare their times.

They work in place wherever they can, and take only what the examples pass.
"""

import itertools
import sys
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

Array = NDArray[Any]


def substituted(program: Callable[..., Any], *modules: ModuleType) -> Callable[..., Any]:
    """`program`, during which this module stands in for `ck` in those modules."""
    for module in modules:
        program = patch.object(module, "ck", sys.modules[__name__])(program)
    return program


def embedding(ids: Array, table: Array, dtype: Any) -> Array:
    return table.take(ids, 0).astype(dtype, copy=False)


def embedding_bag(places: Array, x: Array, offsets: Array) -> Array:
    return np.add.reduceat(x, offsets) / np.diff(offsets, append=len(places))[:, None]


def linear(x: Array, table: Array, bias: Array | None = None, x_bits: int = 16) -> Array:
    y = x @ table.T
    if bias is not None:
        y += bias
    return y


def attention(
    q: Array, k: Array, v: Array, out: Array, offsets: Any = None, causal: bool = False
) -> None:
    if offsets is not None:
        for text in itertools.starmap(slice, itertools.pairwise([*offsets, None])):
            attention(q[:, text], k[:, text], v[:, text], out[:, text])
        return
    n_queries, n_keys, width = q.shape[1], *k.shape[1:]
    scores = (q * width**-0.5).reshape(len(k), -1, width) @ k.mT
    if causal and n_queries > 1:
        future = ~np.tri(n_queries, n_keys, n_keys - n_queries, dtype=bool)
        np.copyto(scores.reshape(-1, n_queries, n_keys), -np.inf, where=future)
    scores -= scores.max(-1, keepdims=True)
    np.exp(scores, out=scores)
    out[...] = (scores @ v / scores.sum(-1, keepdims=True)).reshape(out.shape)


def rms_norm(x: Array, weight: Array, eps: float, out: Array | None = None) -> Array:
    y = np.divide(x, np.sqrt(np.vecdot(x, x)[:, None] / len(weight) + eps), out=out)
    y *= weight
    return y


def layer_norm(x: Array, weight: Array, bias: Array, eps: float, out: Array) -> Array:
    np.subtract(x, x.sum(-1, keepdims=True) / len(weight), out=out)
    return np.add(rms_norm(out, weight, eps, out), bias, out=out)


def gelu(x: Array, out: Array) -> Array:
    return np.multiply(x, ndtr(x), out=out)


def silu(x: Array) -> Array:
    y = np.exp(-x)
    y += 1
    return np.divide(x, y, out=y)


def rotary_embedding(
    x: Array, positions: Array, frequencies: Array, interleaved: bool, out: Array
) -> None:
    angles = np.float32(positions[:, None] * frequencies)
    cos, sin, half = np.cos(angles), np.sin(angles), len(frequencies)
    first, second = (np.s_[::2], np.s_[1::2]) if interleaved else (np.s_[:half], np.s_[half:])
    a, b = x[..., first], x[..., second]
    out[..., first], out[..., second] = a * cos - b * sin, b * cos + a * sin


def linear_cross_entropy(x: Array, table: Array, labels: Array, reduction: str) -> float:
    logits = x @ table.T
    logits -= logits.max(-1, keepdims=True)
    right = logits[np.arange(len(labels)), labels]
    return getattr(np, reduction)(np.log(np.exp(logits, out=logits).sum(-1)) - right)


def sample(logits: Array, top_p: float, rng: np.random.Generator) -> int:
    weights = np.exp(logits - logits.max())
    ranked = np.sort(weights)[::-1]  # Several times faster than argsort.
    running = ranked.cumsum(dtype=np.float64)
    kept = np.flatnonzero(weights >= ranked[running.searchsorted(top_p * running[-1])])
    running = weights[kept].cumsum(dtype=np.float64)
    return kept[running.searchsorted(rng.random() * running[-1], "right")]


class SearchIndex:
    def __init__(self, vectors: Array) -> None:
        self.vectors = vectors

    def search(self, queries: Array, k: int) -> SimpleNamespace:
        scores = queries @ self.vectors.T
        best, each = np.argpartition(scores, -k)[:, -k:], np.arange(len(queries))[:, None]
        return SimpleNamespace(indices=best[each, np.argsort(-scores[each, best])])
