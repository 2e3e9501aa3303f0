"""The steps of a transformer's layer in the peers. They get their sines and cosines ready made."""

from typing import Any

import numpy as np

from benchmarks.calls import Function
from benchmarks.cases import Case
from benchmarks.inputs import Array


def rotations(case: Case) -> tuple[Array, Array]:
    length, width = case.shape[-2:]
    angles = np.arange(length)[:, None] * 1e4 ** -(np.arange(0, width, 2) / width)
    return np.float32(np.cos(angles)), np.float32(np.sin(angles))


def rotation(cos: Any, sin: Any, join: Function) -> Function:
    def rotate(x: Any, _positions: Any) -> Any:
        a, b = x[..., : cos.shape[1]], x[..., cos.shape[1] :]
        return join([a * cos - b * sin, b * cos + a * sin], -1)

    return rotate


def with_numpy(case: Case) -> dict[str, Function]:
    from scipy import special

    if case.op == "rotary_embedding":
        return {case.op: rotation(*rotations(case), np.concatenate)}

    def attention(q: Array, k: Array, v: Array, mask: Array | None = None) -> Array:
        scores = (q * q.shape[-1] ** -0.5).reshape(*k.shape[:2], -1, q.shape[-1]) @ k.mT
        mask = np.tri(q.shape[2], dtype=bool) if case.variant == "causal" else mask
        if mask is not None:
            np.copyto(scores, -np.inf, where=~mask)
        scores -= scores.max(-1, keepdims=True)
        return np.exp(scores, out=scores) @ v / scores.sum(-1, keepdims=True)

    def rms_norm(x: Array, weight: Array, eps: float = 1e-6) -> Array:
        return x / np.sqrt(np.vecdot(x, x)[:, None] / len(weight) + eps) * weight

    return {
        **dict.fromkeys(("attention", "attention causal", "attention mask"), attention),
        "layer_norm": lambda x, w, b: rms_norm(x - x.sum(-1, keepdims=True) / len(w), w, 1e-5) + b,
        "rms_norm": rms_norm,
        "gelu": lambda x: x * special.ndtr(x),
        "gelu tanh": lambda x: 0.5 * x * (1 + np.tanh(x * (0.79788456 + 0.03567741 * x * x))),
        "silu": lambda x: x / (1 + np.exp(-x)),
    }


def with_torch(torch: Any, case: Case) -> dict[str, Function]:
    functional = torch.nn.functional
    if case.op == "rotary_embedding":
        return {case.op: rotation(*map(torch.from_numpy, rotations(case)), torch.cat)}

    def attention(q: Any, k: Any, v: Any, mask: Any = None) -> Any:
        q = q.reshape(*k.shape[:2], -1, q.shape[-1])  # A group's heads are fastest as queries.
        is_causal = case.variant == "causal"
        return functional.scaled_dot_product_attention(q, k, v, mask, is_causal=is_causal)

    return {
        **dict.fromkeys(("attention", "attention causal", "attention mask"), attention),
        "layer_norm": lambda x, w, b: functional.layer_norm(x, w.shape, w, b),
        "rms_norm": lambda x, w: functional.rms_norm(x, w.shape, w, 1e-6),
        "gelu": functional.gelu,
        "gelu tanh": lambda x: functional.gelu(x, approximate="tanh"),
        "silu": functional.silu,
    }


def with_onnx(node: Function, case: Case) -> dict[str, Function]:
    def masked(q: Array, k: Array, v: Array, mask: Array) -> Any:
        return node("Attention", q, k, v, mask.repeat(q.shape[2], 2))

    return {
        "attention": lambda q, k, v: node("Attention", q, k, v),
        "attention causal": lambda q, k, v: node("Attention", q, k, v, is_causal=1),
        "attention mask": masked,
        "layer_norm": lambda x, w, b: node("LayerNormalization", x, constants=[w, b]),
        "rms_norm": lambda x, w: node("RMSNormalization", x, constants=[w], epsilon=1e-6),
        "gelu": lambda x: node("Gelu", x),
        "gelu tanh": lambda x: node("Gelu", x, approximate="tanh"),
        "silu": lambda x: node("QuickGelu", x, alpha=1.0, domain="com.microsoft"),
        "rotary_embedding": lambda x, positions: node(
            "RotaryEmbedding", x, constants=[*rotations(case), positions[None]]
        ),
    }
