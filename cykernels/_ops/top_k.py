"""The largest values along an axis."""

from __future__ import annotations

from typing import NamedTuple, SupportsIndex

from numpy.typing import ArrayLike

from .._kernels import top_k as kernel
from .arguments import (
    FLOAT_NAMES,
    INT64,
    Array,
    as_array,
    as_axis,
    as_flag,
    as_integer,
    native_float,
)
from .results import deliver, result_for
from .views import choose_types, row_views, typed


# Stored pickles name this class as cykernels._ops.top_k.TopK, so that path must go on working.
class TopK(NamedTuple):
    """What `top_k` and `search` return: the best ``values``, best first, and their ``indices``."""

    values: Array
    indices: Array


def top_k(
    x: ArrayLike, k: SupportsIndex, axis: SupportsIndex = -1, *, largest: bool = True
) -> TopK:
    """The `k` largest values along an axis, largest first, and where they are.

    Ties go to the lower index, and NaN counts as largest.

    Parameters
    ----------
    x : array_like
        float16, bfloat16, float32, float64, any integer dtype, or bool.
    k : int
        From 0 to the axis's length.
    axis : int, default -1
        The axis to search.
    largest : bool, default True
        If False, the smallest values, smallest first. NaN then comes last.

    Returns
    -------
    values : ndarray
    indices : ndarray of int64
        Positions along the axis, as `index_sample` takes them.

    Examples
    --------
    >>> ck.top_k([3, 9, 1, 9], 3)
    TopK(values=array([9, 9, 3]), indices=array([1, 3, 0]))
    >>> ck.top_k([3, 9, 1, 9], 2, largest=False).indices
    array([2, 0])
    """
    op = "top_k"
    x = as_array(op, "x", x)
    if native_float(x.dtype) is None and x.dtype.kind not in "iub":
        raise TypeError(
            f"{op}: x has dtype {x.dtype}; it must be bool, an integer dtype or {FLOAT_NAMES}"
        )
    largest = as_flag(op, "largest", largest)
    axis, k = as_axis(op, axis, x.ndim), as_integer(op, "k", k)
    if not 0 <= k <= x.shape[axis]:
        raise ValueError(f"{op}: k is {k}; it must lie in [0, {x.shape[axis]}], the axis's length")
    shape = (*x.shape[:axis], k, *x.shape[axis + 1 :])
    values, indices = result_for(op, None, shape, x.dtype), result_for(op, None, shape, INT64)
    if indices.size:
        wide = x.itemsize == 8
        for rows, best, out in row_views((x, values, indices), (), 1 << axis):
            choose_types(wide, rows)
            select = kernel.top_k[rows.ctype + ("|int64_t" if wide else "|int32_t")]
            if select(rows, best, typed(out), largest):
                raise ValueError(f"{op}: x changed during the call")
    return TopK(deliver(values, None), indices)
