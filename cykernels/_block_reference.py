"""GGUF's block formats in plain NumPy, for `reference.quantize` and `reference.dequantize`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

_Array = NDArray[Any]

# For each format, how many values a block has, and its fields.
BLOCKS: dict[str, tuple[int, list[Any]]] = {
    "Q8_0": (32, [("d", "f2", 1), ("q", "i1", 32)]),
    "Q4_0": (32, [("d", "f2", 1), ("qs", "u1", 16)]),
    "Q4_1": (32, [("d", "f2", 1), ("m", "f2", 1), ("qs", "u1", 16)]),
    "Q5_0": (32, [("d", "f2", 1), ("qh", "u1", 4), ("qs", "u1", 16)]),
    "Q5_1": (32, [("d", "f2", 1), ("m", "f2", 1), ("qh", "u1", 4), ("qs", "u1", 16)]),
    "Q4_K": (256, [("d", "f2", 1), ("dmin", "f2", 1), ("s", "u1", 12), ("qs", "u1", 128)]),
    "Q5_K": (
        256,
        [("d", "f2", 1), ("dmin", "f2", 1), ("s", "u1", 12), ("qh", "u1", 32), ("qs", "u1", 128)],
    ),
    "Q6_K": (256, [("ql", "u1", 128), ("qh", "u1", 64), ("sc", "i1", 16), ("d", "f2", 1)]),
}


def split_bytes(packed: _Array, bits: int, run: int) -> _Array:
    """A run of bytes holds a run of numbers in its lowest bits, the next run above, and so on."""
    shifts = np.arange(0, 8, bits)[:, None]
    numbers: _Array = packed.reshape(-1, 1, run) >> shifts & 2**bits - 1
    return numbers.reshape(len(packed), packed.shape[1] * 8 // bits)


def join_bytes(numbers: _Array, bits: int, run: int) -> _Array:
    """The inverse of `split_bytes`. It takes the lowest bits of each number."""
    shifts = np.arange(0, 8, bits)[:, None]
    packed: _Array = np.sum((numbers.reshape(-1, 8 // bits, run) & 2**bits - 1) << shifts, axis=1)
    return packed.reshape(len(numbers), numbers.shape[1] * bits // 8)


@np.errstate(all="ignore")
def decode(data: _Array, format: str) -> tuple[_Array, _Array]:
    """Return each value's code times its scale, and its bias. The value is their sum."""
    n_values, fields = BLOCKS[format]
    b = np.frombuffer(data.tobytes(), fields)
    scale, bias = b["d"].astype(np.float64), np.full((len(b), 1), -0.0)
    if format == "Q8_0":
        codes = b["q"]
    elif format == "Q4_0":
        codes = split_bytes(b["qs"], 4, 16) - 8
    elif format == "Q4_1":
        codes, bias = split_bytes(b["qs"], 4, 16), b["m"].astype(np.float64)
    elif format == "Q5_0":
        codes = split_bytes(b["qs"], 4, 16) + 16 * split_bytes(b["qh"], 1, 1) - 16
    elif format == "Q5_1":
        codes = split_bytes(b["qs"], 4, 16) + 16 * split_bytes(b["qh"], 1, 1)
        bias = b["m"].astype(np.float64)
    elif format == "Q6_K":
        codes = split_bytes(b["ql"], 4, 64) + 16 * split_bytes(b["qh"], 2, 32) - 32
        scale = scale * b["sc"].repeat(16, axis=1)
    else:
        codes = split_bytes(b["qs"], 4, 32)
        if format == "Q5_K":
            codes += 16 * split_bytes(b["qh"], 1, 32)
        first, second, third = np.hsplit(b["s"], 3)
        sc = np.hstack([first & 63, third & 15 | first >> 6 << 4])
        mn = np.hstack([second & 63, third >> 4 | second >> 6 << 4])
        scale = scale * sc.repeat(32, axis=1)
        bias = -b["dmin"].astype(np.float64) * mn.repeat(32, axis=1)
    shape = len(data), data.shape[1] // b.itemsize * n_values
    return (codes * scale).reshape(shape), np.broadcast_to(bias, codes.shape).reshape(shape)


def encode(weight: _Array, format: str) -> _Array:
    """Return the stored rows of a float32 table."""
    n_values, fields = BLOCKS[format]
    w = weight.reshape(-1, n_values)
    b = np.zeros(len(w), fields)
    (_encode_32 if n_values == 32 else _encode_256)(w, format, b)
    return b.view(np.uint8).reshape(len(weight), weight.shape[1] // n_values * b.itemsize)


def _extreme(w: _Array) -> _Array:
    return np.take_along_axis(w, abs(w).argmax(axis=-1, keepdims=True), axis=-1)


def _inverse(scale: _Array) -> _Array:
    return 1 / np.where(abs(scale) > 2.0**-128, scale, np.inf)


def _encode_32(w: _Array, format: str, b: _Array) -> None:
    """These formats are defined by float32 arithmetic."""
    if format == "Q8_0":
        b["d"] = d = abs(_extreme(w)) / 127
        scaled = (w * _inverse(d)).astype(np.float64)
        b["q"] = np.trunc(scaled + np.copysign(0.5, scaled))
        return
    top = 15 if format.startswith("Q4") else 31
    if format.endswith("_1"):
        b["m"] = low = w.min(axis=1, keepdims=True)
        b["d"] = d = (w.max(axis=1, keepdims=True) - low) / top
        codes = ((w - low) * _inverse(d) + 0.5).astype(int).clip(0, top)
    else:
        middle = (top + 1) // 2
        b["d"] = d = _extreme(w) / -middle
        codes = (w * _inverse(d) + (middle + 0.5)).astype(int).clip(0, top)
    b["qs"] = join_bytes(codes, 4, 16)
    if top == 31:
        b["qh"] = join_bytes(codes >> 4, 1, 1)


def _nearest(x: _Array, step: _Array, bottom: int, top: int) -> _Array:
    multiples: _Array = np.rint(x * _inverse(step.astype(np.float64))).clip(bottom, top)
    return multiples.astype(int)


def _encode_256(w: _Array, format: str, b: _Array) -> None:
    """Each sub-block's codes just span its values. The kernel goes on to search for less error."""
    if format == "Q6_K":
        w = w.reshape(len(w), 16, 16)
        scales = _extreme(w)[..., 0] / -32
        b["d"] = _extreme(scales) / -128
        b["sc"] = sc = _nearest(scales, b["d"], -128, 127)
        codes = _nearest(w, (b["d"] * sc)[..., None], -32, 31).reshape(len(w), 256) + 32
        b["ql"], b["qh"] = join_bytes(codes, 4, 64), join_bytes(codes >> 4, 2, 32)
        return
    w, top = w.reshape(len(w), 8, 32), 15 if format == "Q4_K" else 31
    minus_biases = -w.min(axis=2, initial=0)
    scales = (w.max(axis=2) + minus_biases) / top
    b["d"], b["dmin"] = _extreme(scales) / 63, _extreme(minus_biases) / 63
    sc, mn = _nearest(scales, b["d"], 0, 63), _nearest(minus_biases, b["dmin"], 0, 63)
    (sc0, sc1), (mn0, mn1) = np.hsplit(sc, 2), np.hsplit(mn, 2)
    b["s"] = np.hstack([sc0 | sc1 >> 4 << 6, mn0 | mn1 >> 4 << 6, sc1 & 15 | (mn1 & 15) << 4])
    codes = _nearest(w + (b["dmin"] * mn)[..., None], (b["d"] * sc)[..., None], 0, top)
    b["qs"] = join_bytes(codes.reshape(len(w), 256), 4, 32)
    if format == "Q5_K":
        b["qh"] = join_bytes(codes.reshape(len(w), 256) >> 4, 1, 32)
