"""Tensors of any rank and strides as matrices, of which a kernel's program takes a tile.

A matrix's rows run over some of the axes, in C order, and its columns over the others.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import triton
import triton.language as tl
from torch import Tensor

Sizes = tuple[int, ...]
Factored = tuple[int, Any]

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


class Shape(NamedTuple):
    """The numbers of rows and columns, and the sizes of all but the first axis of each."""

    n_rows: Factored
    n_cols: Factored
    row_sizes: tuple[Factored, ...]
    col_sizes: tuple[Factored, ...]


class Strides(NamedTuple):
    rows: tuple[Factored, ...]
    cols: tuple[Factored, ...] | None  # None if a row repeats one element.


def broadcast_strides(tensor: Tensor, ndim: int) -> Sizes:
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return (0,) * (ndim - tensor.ndim) + tuple([0 if size == 1 else n for size, n in steps])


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


def factored(number: int, vector: int) -> Factored:
    """`number` as a product, whose second factor is a compile-time constant.

    Triton moves `vector` elements at once only if it knows that sizes and strides are multiples
    of that. Of a plain argument it knows only whether it is 1 or a multiple of 16.
    """
    factor = 1 if number % vector else vector
    return number // factor, tl.constexpr(factor if number else 0)


def as_matrices(rows: Axes, cols: Axes, vector: int) -> tuple[Shape, list[Strides]]:
    def each(numbers: list[int]) -> tuple[Factored, ...]:
        return tuple(factored(number, vector) for number in numbers)

    n_rows, n_cols = each([rows.size, cols.size])
    strides = [
        Strides(each(down), each(across) if any(across) else None)
        for down, across in zip(rows.strides, cols.strides, strict=True)
    ]
    return Shape(n_rows, n_cols, each(rows.sizes[1:]), each(cols.sizes[1:])), strides


@triton.jit
def product(number: tl.tuple) -> tl.tensor:
    return tl.cast(number[0], tl.int64) * number[1]


@triton.jit
def offsets(places: tl.tensor, sizes: tl.tuple, strides: tl.tuple) -> tl.tensor:
    total = 0
    for axis in tl.static_range(len(sizes), 0, -1):
        size = product(sizes[axis - 1])
        total += places % size * product(strides[axis])
        places //= size
    return total + places * product(strides[0])


@triton.jit
def locate(
    data: tl.tensor, strides: tl.tuple, shape: tl.tuple, rows: tl.tensor, cols: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """The pointers to a tile, and which of them lie inside the matrix."""
    pointers = data + offsets(rows, shape.row_sizes, strides.rows)
    inside = rows < product(shape.n_rows)
    if strides.cols is not None:
        pointers += offsets(cols, shape.col_sizes, strides.cols)
        inside &= cols < product(shape.n_cols)
    return pointers, inside


@triton.jit
def convert(values: tl.tensor, dtype: tl.constexpr) -> tl.tensor:
    if values.dtype != dtype and (values.dtype == tl.bfloat16 or dtype == tl.bfloat16):
        values = values.to(tl.float32)  # As NumPy's bfloat16 does.
    return values.to(dtype)
