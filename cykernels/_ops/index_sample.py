"""Items picked along an axis, and the gradient of that."""

from __future__ import annotations

from typing import SupportsIndex

from numpy.typing import ArrayLike

from .._kernels import index_sample_grad as grad_kernel
from .arguments import (
    FLOAT64,
    Array,
    as_array,
    as_axis,
    as_size,
    computed_dtype,
)
from .id_arrays import as_int32_or_int64
from .ids import as_ids, check_ids, report_bad_id
from .pick import pick
from .results import deliver, result_for
from .views import choose_types, row_views, typed

_MAX_FLOAT32_TERMS = 4096  # More picks than this could all meet in one sum, so they use float64.


def index_sample(
    x: ArrayLike, index: ArrayLike, axis: SupportsIndex = -1, *, out: Array | None = None
) -> Array:
    """Pick items along an axis: ``out[b, j] = x[b, index[b, j]]``.

    Parameters
    ----------
    x : array_like
        The items, of any fixed-size dtype.
    index : array_like of int
        Positions along `axis`. It has the rank of `x`, and the other dimensions broadcast.
    axis : int, default -1
        The axis to pick along.
    out : ndarray, optional
        Where to put the result.

    Returns
    -------
    ndarray
        The shape of `index` after broadcasting, and the dtype of `x`.

    Raises
    ------
    IndexError
        If a position is outside ``[0, x.shape[axis])``.

    Examples
    --------
    >>> ck.index_sample([[10, 20, 30], [40, 50, 60]], [[2], [0]])
    array([[30],
           [40]])
    """
    return pick("index_sample", x, index, axis, out)


def index_sample_grad(
    grad: ArrayLike,
    index: ArrayLike,
    size: SupportsIndex,
    axis: SupportsIndex = -1,
    *,
    out: Array | None = None,
) -> Array:
    """The gradient of `index_sample` with respect to ``x``. Repeated picks add up.

    Parameters
    ----------
    grad : array_like
        The gradient of the result.
    index : array_like of int
        As in the forward call.
    size : int
        ``x.shape[axis]``.
    axis : int, default -1
        As in the forward call.
    out : ndarray, optional
        Where to put the result.

    Returns
    -------
    ndarray
        The shape of `grad` with `size` along `axis`, and its dtype. If ``x`` was broadcast,
        `expand_grad` sums this to its shape.

    Examples
    --------
    >>> ck.index_sample_grad([[1.0, 2.0]], [[2, 2]], 3)
    array([[0., 0., 3.]])
    """
    op = "index_sample_grad"
    grad, index = as_array(op, "grad", grad), as_ids(op, "index", index)
    dtype = computed_dtype(op, "grad", grad.dtype)
    axis, size = as_axis(op, axis, index.ndim), as_size(op, "size", size)
    shape = grad.shape
    if shape != index.shape and (
        grad.ndim != index.ndim
        or shape[axis] != index.shape[axis]
        or any(own not in (1, other) for own, other in zip(index.shape, shape, strict=True))
    ):
        raise ValueError(
            f"{op}: grad has shape {shape}; it must have the shape of index, {index.shape}, or "
            f"one that index stretches to in the dimensions other than {axis}"
        )
    shape = (*shape[:axis], size, *shape[axis + 1 :])
    result = result_for(op, out, shape, dtype, grad, index)
    if result is out or not result.size:
        check_ids(op, "index", index, size)
    if not (result.size and index.size):
        result.fill(0)
        return deliver(result, out)
    wide = dtype is FLOAT64 or index.shape[axis] > _MAX_FLOAT32_TERMS
    for sums, grads, picks in row_views((result, grad, as_int32_or_int64(index)), (), 1 << axis):
        types = f"{typed(picks).ctype}|{choose_types(wide, grads, sums)}"
        if grad_kernel.index_sample_grad[types](picks, grads, sums):
            report_bad_id(op, "index", index, size)
    return deliver(result, out)
