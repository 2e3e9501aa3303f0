"""Runs the kernels that work along rows on any set of axes, even if those are not adjacent."""

from collections.abc import Callable

import numpy as np

from .._inputs.arguments import FLOAT32, FLOAT64, Array
from .._inputs.views import View, can_merge, first_axes_to_reduce, row_views
from .._runtime.arrays import empty

Reduction = Callable[[View, View, bool], None]


def reduce_axes(kernel: Reduction, x: Array, axes: int, wide: bool, result: Array) -> None:
    """Reduce `x`, which is not empty. Axes that cannot merge into one are reduced in turn."""
    while axes & (axes - 1) and not can_merge(axes, x):
        some = first_axes_to_reduce(x, axes)
        shape = tuple([1 if some >> axis & 1 else size for axis, size in enumerate(x.shape)])
        partial = empty(shape, FLOAT64 if wide else FLOAT32)
        reduce_axes(kernel, x, some, wide, partial)
        x = partial
    for rows, out in row_views((x,), (result,), axes):
        kernel(rows, out, wide)


def with_axes_last(
    function: Callable[..., Array], axes: int, result: Array, **inputs: Array | None
) -> None:
    """Fill `result` by calling `function` on copies in which `axes` come last, and so can merge."""
    order = sorted(range(result.ndim), key=lambda axis: axes >> axis & 1)
    copies = {
        name: None
        if array is None
        else np.broadcast_to(array, result.shape).transpose(order).copy()
        for name, array in inputs.items()
    }
    result.transpose(order)[...] = function(**copies, axis=tuple(range(-axes.bit_count(), 0)))
