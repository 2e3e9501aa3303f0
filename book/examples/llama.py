"""A language model of Llama's design. llama_files.py reads one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import cykernels as ck

Array = NDArray[Any]


@dataclass
class Llama:
    weights: dict[str, Any]  # Arrays and quantised tables, under GGUF's names.
    n_layers: int
    n_key_heads: int
    head_width: int
    context: int  # The most tokens that it was trained on.
    eps: float
    frequencies: Array
    interleaved: bool  # Whether a rotary pair is two neighbouring columns.
    x_bits: int = 8  # It counts only for tables in a block format.

    @property
    def output_table(self) -> Any:
        return self.weights.get("output", self.weights["token_embd"])

    def converted(self, format: str) -> "Llama":
        """With its tables in float32 or quantised. The sensitive word table keeps 8 bits."""
        weights = {}
        for name, array in self.weights.items():
            if format == "float32" or array.ndim == 1:
                weights[name] = array.astype(np.float32)
            else:
                weights[name] = ck.quantize(array, format=format if "blk" in name else "Q8_0")
        return replace(self, weights=weights)

    def empty_cache(self, length: int) -> Array:
        """Room for the keys and values of so many tokens."""
        return np.empty((self.n_layers, 2, self.n_key_heads, length, self.head_width), np.float32)

    def hidden_states(self, ids: Array, cache: Array, start: int) -> Array:
        """Run the layers on the tokens from position `start` on. `cache` holds the earlier ones."""
        end, w = start + len(ids), self.weights
        positions = np.arange(start, end)

        def linear(name: str, x: Array) -> Array:
            return ck.linear(x, w[name], x_bits=self.x_bits)

        def by_head(x: Array) -> Array:
            return x.reshape(len(ids), -1, self.head_width).swapaxes(0, 1)

        def rotate(x: Array, out: Array) -> None:
            options = {"frequencies": self.frequencies, "interleaved": self.interleaved}
            ck.rotary_embedding(x, positions, out=out, **options)

        x = ck.embedding(ids, w["token_embd"], dtype=np.float32)
        for number, (keys, values) in enumerate(cache):
            layer = f"blk.{number}"
            normed = ck.rms_norm(x, w[f"{layer}.attn_norm"], eps=self.eps)
            q, k, v = (linear(f"{layer}.attn_{name}", normed) for name in "qkv")
            queries, mixed = by_head(q), np.empty_like(q)
            rotate(queries, out=queries)
            rotate(by_head(k), out=keys[:, start:end])
            values[:, start:end] = by_head(v)
            ck.attention(queries, keys[:, :end], values[:, :end], causal=True, out=by_head(mixed))
            x += linear(f"{layer}.attn_output", mixed)

            normed = ck.rms_norm(x, w[f"{layer}.ffn_norm"], eps=self.eps)
            hidden = ck.silu(linear(f"{layer}.ffn_gate", normed))
            hidden *= linear(f"{layer}.ffn_up", normed)
            x += linear(f"{layer}.ffn_down", hidden)
        return ck.rms_norm(x, w["output_norm"], eps=self.eps, out=x)
