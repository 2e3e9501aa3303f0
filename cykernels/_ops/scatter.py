"""The gradients of lookups, and updates of a table that never build them."""

from __future__ import annotations

import math
from typing import Any, Literal, SupportsIndex, overload

import numpy as np
from numpy.typing import ArrayLike

from .._kernels import embedding_grad as grad_kernel
from .._kernels import embedding_update as update_kernel
from .._kernels.expand_grad import expand_grad
from .._kernels.grouping import group_ids
from .._runtime.arrays import empty
from .arguments import (
    FLOAT64,
    FLOAT_NAMES,
    Array,
    as_array,
    as_flag,
    as_number,
    as_size,
    computed_dtype,
    native_float,
    needs_float64,
    require_shape,
)
from .axes import reduce_axes
from .bags import BagLike, Bags, as_bags, joined
from .id_arrays import flat_ids
from .ids import as_ids, padding_row, require_rows, require_table
from .look_up import as_matrix
from .panels import in_c_order
from .pooling import pool
from .quantize import QuantizedTable
from .results import deliver, require_writable, result_for
from .tensors import is_tensor, note_update
from .views import choose_types, flat_view, matrix_view

Padding = SupportsIndex | None
Shape = tuple[int, ...]
Groups = tuple[Array, Array, Array, Array | None]
_COUNT_POWERS = {"sum": 0.0, "sqrt": 0.5, "mean": 1.0}
_GROUPING_COST = 10  # Of one id, in float64 additions. Measured on widths of 1 to 16.
_IDS_PER_PART, _MAX_PARTS = 4096, 8


@overload
def embedding_grad(
    grad: ArrayLike,
    ids: ArrayLike,
    num_rows: SupportsIndex,
    padding_idx: Padding = None,
    *,
    sparse: Literal[False] = False,
    out: Array | None = None,
) -> Array: ...
@overload
def embedding_grad(
    grad: ArrayLike,
    ids: ArrayLike,
    num_rows: SupportsIndex,
    padding_idx: Padding = None,
    *,
    sparse: Literal[True],
) -> tuple[Array, Array]: ...
def embedding_grad(
    grad: ArrayLike,
    ids: ArrayLike,
    num_rows: SupportsIndex,
    padding_idx: Padding = None,
    *,
    sparse: bool = False,
    out: Array | None = None,
) -> Array | tuple[Array, Array]:
    """The gradient of `embedding` with respect to the table. Repeated ids add up.

    Parameters
    ----------
    grad : array_like, shape ``ids.shape + weight.shape[1:]``
        The gradient of the result.
    ids : array_like of int
        As in the forward call.
    num_rows : int
        V, the table's number of rows.
    padding_idx : int, optional
        A row whose gradient stays zero.
    sparse : bool, default False
        Give only the rows that were looked up, at a cost that does not depend on V.
    out : ndarray, optional
        Where to put a dense result.

    Returns
    -------
    ndarray, or tuple of ndarray
        The table's shape, in the dtype of `grad`. With `sparse`, ``(rows, values)``, where
        ``rows`` is sorted and unique.

    Examples
    --------
    >>> ck.embedding_grad([[1.0], [2.0], [4.0]], [7, 3, 7], 10, sparse=True)
    (array([3, 7]), array([[2.],
           [5.]]))
    """
    op = "embedding_grad"
    bags, num_rows = Bags(as_ids(op, "ids", ids), None), as_size(op, "num_rows", num_rows)
    return _gradient(op, grad, bags, None, num_rows, padding_idx, sparse, out)


@overload
def embedding_bag_grad(
    grad: ArrayLike,
    ids: BagLike,
    num_rows: SupportsIndex,
    offsets: ArrayLike | None = None,
    *,
    mode: str = "mean",
    per_sample_weights: BagLike | None = None,
    mask: BagLike | None = None,
    padding_idx: Padding = None,
    include_last_offset: bool = False,
    sparse: Literal[False] = False,
    out: Array | None = None,
) -> Array: ...
@overload
def embedding_bag_grad(
    grad: ArrayLike,
    ids: BagLike,
    num_rows: SupportsIndex,
    offsets: ArrayLike | None = None,
    *,
    mode: str = "mean",
    per_sample_weights: BagLike | None = None,
    mask: BagLike | None = None,
    padding_idx: Padding = None,
    include_last_offset: bool = False,
    sparse: Literal[True],
) -> tuple[Array, Array]: ...
def embedding_bag_grad(
    grad: ArrayLike,
    ids: BagLike,
    num_rows: SupportsIndex,
    offsets: ArrayLike | None = None,
    *,
    mode: str = "mean",
    per_sample_weights: BagLike | None = None,
    mask: BagLike | None = None,
    padding_idx: Padding = None,
    include_last_offset: bool = False,
    sparse: bool = False,
    out: Array | None = None,
) -> Array | tuple[Array, Array]:
    """The gradient of `embedding_bag` with respect to the table, for any mode but ``"max"``.

    `grad` has shape (bags, D). `num_rows`, `sparse`, `out` and the result are as in
    `embedding_grad`, and the other parameters as in the forward call.

    Examples
    --------
    >>> ck.embedding_bag_grad([[6.0]], [[0, 2, 2]], 3)
    array([[2.],
           [0.],
           [4.]])
    """
    op = "embedding_bag_grad"
    num_rows = as_size(op, "num_rows", num_rows)
    parts = as_bags(op, ids, offsets, include_last_offset, mode, per_sample_weights, mask, num_rows)
    return _gradient(op, grad, joined(parts), mode, num_rows, padding_idx, sparse, out)


def embedding_update(
    weight: Array, grad: ArrayLike, ids: ArrayLike, padding_idx: Padding = None, *, scale: float
) -> None:
    """Add ``scale * embedding_grad(...)`` to a table in place, without building the gradient.

    The cost does not depend on the table's size. An error leaves the table as it was. After a
    KeyboardInterrupt, it is either as it was or fully updated.

    Parameters
    ----------
    weight : ndarray, shape (V, ...)
        A writable table of float16, bfloat16, float32 or float64.
    grad, ids, padding_idx
        As in `embedding_grad`.
    scale : float
        Any finite factor. ``-learning_rate`` makes a step of SGD.

    Examples
    --------
    >>> table = np.ones((2, 1))
    >>> ck.embedding_update(table, [[1.0], [3.0]], [1, 1], scale=-0.5)
    >>> table
    array([[ 1.],
           [-1.]])
    """
    op = "embedding_update"
    table = _as_updatable(op, weight)
    require_rows(op, table.shape)
    _update(op, weight, table, grad, Bags(as_ids(op, "ids", ids), None), None, padding_idx, scale)


def embedding_bag_update(
    weight: Array,
    grad: ArrayLike,
    ids: BagLike,
    offsets: ArrayLike | None = None,
    *,
    scale: float,
    mode: str = "mean",
    per_sample_weights: BagLike | None = None,
    mask: BagLike | None = None,
    padding_idx: Padding = None,
    include_last_offset: bool = False,
) -> None:
    """Add ``scale * embedding_bag_grad(...)`` to a table in place, as `embedding_update` does.

    Examples
    --------
    >>> table = np.zeros((2, 1))
    >>> ck.embedding_bag_update(table, [[4.0]], [[0, 1]], scale=-0.5)
    >>> table
    array([[-1.],
           [-1.]])
    """
    op = "embedding_bag_update"
    table = _as_updatable(op, weight)
    require_table(op, table.shape)
    rows = len(table)
    parts = as_bags(op, ids, offsets, include_last_offset, mode, per_sample_weights, mask, rows)
    _update(op, weight, table, grad, joined(parts), mode, padding_idx, scale)


def _as_row_gradients(op: str, value: Any, bags: Bags, mode: str | None) -> tuple[Array, Shape]:
    """A flat row for each bag, or without a `mode` for each id, and the shape that a row had."""
    grad = as_array(op, "grad", value)
    leading = bags.ids.shape if mode is None else (bags.number,)
    shape, rank = grad.shape, len(leading)
    if shape[:rank] != leading or (mode is not None and len(shape) != 2):
        wanted = ", ".join(map(str, (*leading, "..." if mode is None else "D")))
        raise ValueError(f"{op}: grad has shape {shape}; it must have shape ({wanted})")
    if len(shape) != rank + 1:
        grad = grad.reshape(bags.ids.size, math.prod(shape[rank:]))
    return grad, shape[rank:]


def _flat_rows(array: Array) -> Array:
    """A 2-D view of a C-ordered array that is not empty."""
    return array if array.ndim == 2 else array.reshape(len(array), -1)


def _with_contiguous_rows(grad: Array) -> Array:
    """Rows are read in the order of their ids, so scattered ones would miss the cache each time."""
    return in_c_order(grad) if abs(grad.strides[-1]) > 64 and grad.shape[-1] > 1 else grad


def _accumulate(
    op: str, grad: Array, bags: Bags, mode: str | None, n_rows: int, padding_idx: Padding
) -> Array | None:
    """Float64 sums of shape (parts, V, D), if the table is too small to be worth a sort."""
    n_ids, size = bags.ids.size, n_rows * grad.shape[-1]
    if mode is not None or not size or size + grad.size > _GROUPING_COST * n_ids:
        return None
    n_parts = min(max(n_ids // max(4 * size, _IDS_PER_PART), 1), _MAX_PARTS)
    sums, ids = empty((n_parts, n_rows, grad.shape[-1]), FLOAT64), flat_ids(bags.ids)
    padding, grads = padding_row(op, padding_idx, n_rows), matrix_view(grad)
    types = choose_types(computed_dtype(op, "grad", grad.dtype) is FLOAT64, grads)
    if grad_kernel.accumulate[f"{ids.ctype}|{types}"](ids, grads, sums, padding):
        bags.report_bad_id(op, n_rows)
    return sums


def _group(op: str, bags: Bags, mode: str | None, rows: int, padding_idx: Padding) -> Groups:
    if mode == "max":
        raise ValueError(f"{op}: mode is 'max'; it must be one of {tuple(_COUNT_POWERS)}")
    starts = None if mode is None else bags.all_starts()
    padding, power = padding_row(op, padding_idx, rows), _COUNT_POWERS[mode or "sum"]
    ids = flat_ids(bags.ids)
    groups = group_ids[ids.ctype](ids, rows, padding, starts, bags.weights, power)
    if groups is None:
        bags.report_bad_id(op, rows)
    return groups


def _gradient(
    op: str,
    grad: Any,
    bags: Bags,
    mode: str | None,
    num_rows: int,
    padding_idx: Padding,
    sparse: bool,
    out: Array | None,
) -> Array | tuple[Array, Array]:
    grad, row_shape = _as_row_gradients(op, grad, bags, mode)
    dtype, sparse = computed_dtype(op, "grad", grad.dtype), as_flag(op, "sparse", sparse)
    if sparse and out is not None:
        raise ValueError(f"{op}: sparse=True gives two arrays, so out must be None")
    if (
        not sparse
        and (parts := _accumulate(op, grad, bags, mode, num_rows, padding_idx)) is not None
    ):
        result = result_for(op, out, (num_rows, *row_shape), dtype)
        reduce_axes(expand_grad, parts, 1, True, _flat_rows(result))
        return deliver(result, out)
    rows, starts, sources, factors = _group(op, bags, mode, num_rows, padding_idx)
    grad = _with_contiguous_rows(grad)
    result = result_for(op, out, (len(rows) if sparse else num_rows, *row_shape), dtype, grad)
    if not (rows.size and result.size):
        result.fill(0)
    elif sparse:
        values = _flat_rows(result)
        pool(grad, sources, values, starts=starts, weights=factors, wide=dtype is FLOAT64)
    else:
        grads, sums = matrix_view(grad), matrix_view(_flat_rows(result))
        kernel = grad_kernel.embedding_grad[choose_types(dtype is FLOAT64, grads, sums)]
        kernel(grads, rows, starts, sources, flat_view(factors), sums)
    return (rows.copy(), result) if sparse else deliver(result, out)


def _as_updatable(op: str, weight: Any) -> Array:
    if isinstance(weight, QuantizedTable):
        raise TypeError(f"{op}: weight is quantised; update its dequantize() and quantize again")
    if not is_tensor(weight):
        raise TypeError(
            f"{op}: weight is a {type(weight).__name__}, which cannot be changed in place; it must "
            "be a writable array or tensor"
        )
    table = as_array(op, "weight", weight)
    if native_float(table.dtype) is None:
        raise TypeError(f"{op}: weight has dtype {table.dtype}; it must be one of {FLOAT_NAMES}")
    if not isinstance(weight, np.ndarray):
        if not table.flags.writeable:
            raise ValueError(
                f"{op}: weight is read-only as NumPy imports it, as any tensor is before NumPy "
                "2.2.5; pass its .numpy() if that shares its memory, or else a writable copy"
            )
        if table.size and not np.may_share_memory(table, as_array(op, "weight", weight)):
            raise TypeError(
                f"{op}: weight is a {type(weight).__name__}, which gives NumPy a copy, so the "
                "update would be lost; it must share its memory"
            )
    require_writable(op, "weight", table)
    return table


def _update(
    op: str,
    owner: Any,
    table: Array,
    grad: Any,
    bags: Bags,
    mode: str | None,
    padding_idx: Padding,
    scale: Any,
) -> None:
    """`table` is an array on the memory of `owner`, which is what the caller passed."""
    grad, row_shape = _as_row_gradients(op, grad, bags, mode)
    require_shape(op, "each row of grad", row_shape, table.shape[1:])
    dtype, scale = computed_dtype(op, "grad", grad.dtype), as_number(op, "scale", scale)
    if not math.isfinite(scale):
        raise ValueError(f"{op}: scale is {scale}; it must be finite")
    # Each way writes the table in one call, which nothing interrupts, so it is all or nothing.
    matrix = as_matrix(table) if table.size else None
    if (
        matrix is not None
        and (parts := _accumulate(op, grad, bags, mode, len(table), padding_idx)) is not None
    ):
        note_update(owner)
        target = matrix_view(matrix)
        update_kernel.add_accumulated[choose_types(table.itemsize == 8, target)](
            parts, scale, target
        )
        return
    rows, starts, sources, factors = _group(op, bags, mode, len(table), padding_idx)
    grad = _with_contiguous_rows(grad)
    if not (rows.size and table.size):
        return
    if np.may_share_memory(table, grad):
        grad = grad.copy()
    if matrix is None:  # No one stride runs through a row, so a copy of the rows is updated.
        touched = np.ascontiguousarray(table[rows])
        target, places = matrix_view(_flat_rows(touched)), np.arange(len(rows))
    else:
        target, places = matrix_view(matrix), rows
    wide, grads = dtype is FLOAT64 or table.itemsize == 8 or needs_float64(scale), matrix_view(grad)
    kernel = update_kernel.embedding_update[choose_types(wide, grads, target)]
    note_update(owner)
    kernel(grads, places, starts, sources, flat_view(factors), target, scale)
    if matrix is None:
        table[rows] = touched
