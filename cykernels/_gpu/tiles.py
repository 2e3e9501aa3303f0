"""Tensors of any rank and strides as matrices, of which a kernel's program takes a tile.

A matrix's rows run over some of the axes, in C order, and its columns over the others. A kernel
gets one tuple of sizes, and one of strides for each tensor. Both list the rows' axes first.
No tuple may hold another, because Triton 3.6 loses the types of nested ones.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import triton
import triton.language as tl
from torch import Tensor

Sizes = tuple[int, ...]
Factored = tuple[Any, ...]

VECTOR_BYTES = 16
THREAD_BYTES = 4 * VECTOR_BYTES  # Several loads in flight hide the memory's latency.
WARPS = 4
TILE_BYTES = WARPS * 32 * THREAD_BYTES


class Axes(NamedTuple):
    """Some axes of several tensors, merged wherever one stride serves."""

    sizes: list[int]
    strides: list[list[int]]  # For each tensor.

    @property
    def size(self) -> int:
        return math.prod(self.sizes)


class Tile(NamedTuple):
    """All but the last are compile-time constants."""

    rows: Any
    cols: Any
    n_row_axes: Any
    unpadded: int | None = None  # The true size of the rows' last axis, if it has been padded.


def broadcast_strides(tensor: Tensor, ndim: int) -> Sizes:
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    strides = tuple([0 if size == 1 else stride for size, stride in steps])
    return (0,) * (ndim - len(strides)) + strides


def merge_axes(axes: Iterable[int], shape: Sizes, strides: tuple[Sizes, ...]) -> Axes:
    sizes: list[int] = []
    steps: list[list[int]] = []
    for axis in (axis for axis in axes if shape[axis] != 1):
        size, step = shape[axis], [each[axis] for each in strides]
        if sizes and steps[-1] == [size * n for n in step]:
            sizes[-1], steps[-1] = sizes[-1] * size, step
        else:
            sizes, steps = [*sizes, size], [*steps, step]
    return Axes(sizes or [1], [[step[i] for step in steps] or [0] for i in range(len(strides))])


def factored(numbers: list[int], vector: int) -> Factored:
    """Each number as two factors, of which the second is a compile-time constant.

    Triton moves `vector` elements at once only if it knows that sizes and strides are multiples
    of that. Of a plain argument it knows only whether it is 1 or a multiple of 16.
    """
    factors = []
    for number in numbers:
        known = 1 if number % vector else vector
        factors += [number // known, tl.constexpr(known)]
    return tuple(factors)


def sizes_and_strides(rows: Axes, cols: Axes, vector: int) -> list[Factored]:
    """The sizes, and then each tensor's strides.

    The numbers of rows and columns replace the size of their first axis, which no offset needs.
    A tensor whose rows each repeat one element has no strides for the columns.
    """
    sizes = [rows.size, *rows.sizes[1:], cols.size, *cols.sizes[1:]]
    pairs = zip(rows.strides, cols.strides, strict=True)
    strides = [down + across if any(across) else down for down, across in pairs]
    return [factored(numbers, vector) for numbers in (sizes, *strides)]


@triton.jit
def item(factors: tl.tuple, position: tl.constexpr) -> tl.tensor:
    """One of the numbers that were factored, in 64 bits."""
    return tl.cast(factors[2 * position], tl.int64) * factors[2 * position + 1]


@triton.jit
def before(end: tl.tensor, start: tl.tensor, tile: tl.tuple) -> tl.tensor:
    """Which of a tile's columns, from `start` on, come before `end`. It compares in 32 bits."""
    count = tl.minimum(tl.maximum(end - start, 0), tile.cols).to(tl.int32)
    return tl.arange(0, tile.cols)[None, :] < count


@triton.jit
def locate(
    data: tl.tensor,
    strides: tl.tuple,
    sizes: tl.tuple,
    tile: tl.tuple,
    rows: tl.tensor,
    start: tl.tensor,
) -> tuple[tl.tensor, tl.tensor]:
    """The pointers to a tile whose first column is `start`, and which lie inside the matrix."""
    pointers = data + _offsets(rows, sizes, strides, 0, tile.n_row_axes)
    inside = rows < item(sizes, 0)
    if tile.unpadded is not None:
        inside &= rows % item(sizes, tile.n_row_axes - 1) < tile.unpadded
    if len(strides) == len(sizes):
        cols = start + tl.arange(0, tile.cols).to(tl.int64)[None, :]
        pointers += _offsets(cols, sizes, strides, tile.n_row_axes, len(sizes) // 2)
        inside &= before(item(sizes, tile.n_row_axes), start, tile)
    return pointers, inside


@triton.jit
def _offsets(
    places: tl.tensor, sizes: tl.tuple, strides: tl.tuple, FIRST: tl.constexpr, END: tl.constexpr
) -> tl.tensor:
    """For places that count in C order through the axes from FIRST up to END."""
    offsets = 0
    for axis in tl.static_range(END - 1, FIRST, -1):
        size = item(sizes, axis)
        offsets += places % size * item(strides, axis)
        places //= size
    return offsets + places * item(strides, FIRST)


@triton.jit
def convert(values: tl.tensor, dtype: tl.constexpr) -> tl.tensor:
    if values.dtype != dtype and (values.dtype == tl.bfloat16 or dtype == tl.bfloat16):
        values = values.to(tl.float32)  # As NumPy's bfloat16 does.
    return values.to(dtype)
