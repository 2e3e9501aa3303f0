"""Tensors of any rank and strides as matrices, of which a kernel's program takes a tile.

A matrix's rows run over some of the axes, in C order, and its columns over the others. A kernel
gets one tuple of sizes, and one of strides for each tensor. Both list the rows' axes first.
No tuple may hold another, because Triton 3.6 loses the types of nested ones.

Triton takes seconds to compile each combination of constants. So a kernel is told only what its
speed depends on: a tile's shape, and which tensors can move as whole vectors.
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
# A GPU goes through tiles of this many elements in all, however empty, faster than the host can
# make the call. Such calls share one wide tile.
SMALL_CALL = 1 << 23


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
    unpadded: int | None = None  # The hidden size of the rows' last axis, if it has been padded.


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


def next_power_of_4(number: int) -> int:
    return 1 << (int(number - 1).bit_length() + 1) // 2 * 2


def hide(number: int) -> int:
    """A number in a form that does not choose the kernel. `reveal` undoes it.

    Triton compiles anew if an integer becomes 1 or a multiple of 16, or stops being so. In a
    tuple, `do_not_specialize` does not prevent that.
    """
    return 16 * number


def factored(number: int, factor: int) -> Factored:
    """Triton moves a vector at once only if it knows that sizes and strides are its multiples."""
    return hide(number // factor), 1 if factor == 1 else tl.constexpr(factor)


def sizes_and_strides(rows: Axes, cols: Axes, vector: int, along_rows: bool) -> list[Factored]:
    """The sizes, and then each tensor's strides. Vectors lie along the rows' last axis if
    `along_rows`, and otherwise along that of the columns.

    The numbers of rows and columns replace the size of their first axis, which no offset needs.
    """
    sizes = [rows.size, *rows.sizes[1:], cols.size, *cols.sizes[1:]]
    first, last = (0, len(rows.sizes) - 1) if along_rows else (len(rows.sizes), len(sizes) - 1)
    vector = 1 if sizes[last] % vector else vector
    pairs = [factored(n, vector if axis in (first, last) else 1) for axis, n in enumerate(sizes)]
    # A single column may have any stride, so it gets the usual one.
    across = cols.strides if cols.size > 1 else [[1]] * len(cols.strides)
    strides = [_strides(*each, vector) for each in zip(rows.strides, across, strict=True)]
    return [sum(pairs, ()), *strides]


def _strides(down: list[int], across: list[int], vector: int) -> Factored:
    """A tensor whose rows each repeat one element has no strides for the columns."""
    if not any(across):
        return sum([factored(stride, 1) for stride in down], ())
    strides = down + across
    unit = len(strides) - 1 if across[-1] == 1 else len(down) - 1 if down[-1] == 1 else None
    if unit is None or any(n % vector for axis, n in enumerate(strides) if axis != unit):
        vector = 1
    return sum([(1, 1) if i == unit else factored(n, vector) for i, n in enumerate(strides)], ())


@triton.jit
def reveal(number: tl.tensor) -> tl.tensor:
    """In 64 bits. A stride of 1 is not hidden, and stays the constant 1."""
    return (tl.cast(number, tl.int64) + 15) >> 4


@triton.jit
def item(factors: tl.tuple, position: tl.constexpr) -> tl.tensor:
    """One of the numbers that were factored."""
    return reveal(factors[2 * position]) * factors[2 * position + 1]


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
        inside &= rows % item(sizes, tile.n_row_axes - 1) < reveal(tile.unpadded)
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
