"""Runs the kernels that work along rows on any set of axes, even if those are not adjacent."""

from collections.abc import Callable, Mapping

import numpy as np

from .._runtime.arrays import empty
from .arguments import FLOAT32, FLOAT64, Array
from .views import View, can_merge, choose_types, first_axes_to_reduce, row_views

Reduction = Mapping[tuple[str, str], Callable[[View, View], None]]


def reduce_axes(kernel: Reduction, x: Array, axes: int, wide: bool, result: Array) -> None:
    """Reduce `x`, which is not empty. Axes that cannot merge into one are reduced in turn."""
    while axes & (axes - 1) and not can_merge(axes, x):
        some = first_axes_to_reduce(x, axes)
        shape = tuple([1 if some >> axis & 1 else size for axis, size in enumerate(x.shape)])
        partial = empty(shape, FLOAT64 if wide else FLOAT32)
        reduce_axes(kernel, x, some, wide, partial)
        x = partial
    for rows, out in row_views((x,), (result,), axes):
        kernel[choose_types(wide, rows)](rows, out)


def along_axes(fill: Callable[..., None], axes: int, result: Array, *inputs: Array | None) -> None:
    """Call ``fill(axes, result, *inputs)``, on transposed copies if the axes cannot merge."""
    if not axes & (axes - 1) or can_merge(axes, result, *inputs):
        fill(axes, result, *inputs)
        return
    order = sorted(range(result.ndim), key=lambda axis: axes >> axis & 1)
    copies = [
        None if each is None else np.broadcast_to(each, result.shape).transpose(order).copy()
        for each in inputs
    ]
    moved = result.transpose(order)
    transposed = moved if moved.flags.c_contiguous else empty(moved.shape, result.dtype)
    fill((1 << result.ndim) - (1 << result.ndim - axes.bit_count()), transposed, *copies)
    moved[...] = transposed
