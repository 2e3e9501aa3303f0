"""DistilGPT-2, for formats.py. Unlike SmolLM2's, its width suits GGUF's K formats."""

from typing import Any

import hub
from numpy.typing import NDArray

import cykernels as ck

Array = NDArray[Any]
MODEL, LAYERS, HEADS = "distilbert/distilgpt2", 6, 12


def read_weights() -> dict[str, Any]:
    """Each table is given a row for each of its outputs."""
    weights = hub.read_weights(MODEL, "transformer.")
    return {name: each.T.copy() if ".c_" in name else each for name, each in weights.items()}


def quantized(weights: dict[str, Any], layers: str, head: str) -> dict[str, Any]:
    """With a format for the layers' tables, and one for the word table, which is also the head."""
    formats = {name: layers for name in weights if ".c_" in name and name.endswith(".weight")}
    return weights | {
        name: ck.quantize(weights[name], format=format)
        for name, format in (formats | {"wte.weight": head}).items()
        if format != "float32"
    }


def losses(weights: dict[str, Any], ids: Array) -> Array:
    """Of each token after the first."""

    def apply(op: Any, name: str, x: Array) -> Array:
        return op(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    x = ck.embedding(ids[:-1], weights["wte.weight"]) + weights["wpe.weight"][: len(ids) - 1]
    for layer in (f"h.{number}" for number in range(LAYERS)):
        qkv = apply(ck.linear, f"{layer}.attn.c_attn", apply(ck.layer_norm, f"{layer}.ln_1", x))
        mixed = ck.attention(*qkv.reshape(len(x), 3, HEADS, -1).transpose(1, 2, 0, 3), causal=True)
        x += apply(ck.linear, f"{layer}.attn.c_proj", mixed.swapaxes(0, 1).reshape(x.shape))
        hidden = apply(ck.linear, f"{layer}.mlp.c_fc", apply(ck.layer_norm, f"{layer}.ln_2", x))
        x += apply(ck.linear, f"{layer}.mlp.c_proj", ck.gelu(hidden, approximate="tanh"))
    x = apply(ck.layer_norm, "ln_f", x)
    return ck.linear_cross_entropy(x, weights["wte.weight"], ids[1:], reduction="none")
