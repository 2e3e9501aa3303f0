"""The product of queries with a table, and the checks of the ops that take one."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels import linear as kernel
from .._runtime.arrays import empty
from .arguments import (
    FLOAT32,
    FLOAT64,
    SLICE_SIZE,
    Array,
    DType,
    as_array,
    computed_dtype,
    require_shape,
)
from .quantize import QuantizedTable
from .results import deliver, result_for
from .views import matrix_view, typed


def converted(array: Array, dtype: DType) -> Array:
    """`array` in C order, aligned, and of `dtype`."""
    if array.dtype == dtype and (flags := array.flags).c_contiguous and flags.aligned:
        return array
    copy = empty(array.shape, dtype)
    step = max(1, len(array) * SLICE_SIZE // max(array.size, 1))
    with np.errstate(all="ignore"):  # A float64 may be too large or too small for float32.
        for start in range(0, len(array), step):
            copy[start : start + step] = array[start : start + step]
    return copy


def as_operands(
    op: str, x_name: str, x: Any, table_name: str, table: Any
) -> tuple[Array, Array, int, DType]:
    """The queries, the table as it is stored, its codes' bits or 0, and the dtype to compute in."""
    x = as_array(op, x_name, x)
    computed_dtype(op, x_name, x.dtype)
    dtype: DType
    if isinstance(table, QuantizedTable):
        shape, table, bits, dtype = table.shape, table.data, table.bits, FLOAT32
    else:
        table = as_array(op, table_name, table)
        shape, bits = table.shape, 0
        dtype = FLOAT64 if computed_dtype(op, table_name, table.dtype) is FLOAT64 else FLOAT32
    if len(shape) != 2:
        raise ValueError(f"{op}: {table_name} has shape {shape}; it must be 2-D, (rows, width)")
    if x.shape[-1:] != shape[1:]:
        raise ValueError(
            f"{op}: {x_name} has shape {x.shape}; its last dimension must be {shape[1]}, the width "
            f"of {table_name}"
        )
    if not shape[1]:  # A column of zeros gives the same scores, and the kernels need one.
        zero = np.zeros((), dtype)
        x, table = (np.broadcast_to(zero, (*each.shape[:-1], 1)) for each in (x, table))
        bits = 0
    return x, table, bits, dtype


def one_for_each_row(op: str, name: str, value: Any, rows: int, dtype: DType) -> Array | None:
    if value is None:
        return None
    array = as_array(op, name, value)
    computed_dtype(op, name, array.dtype)
    require_shape(op, name, array.shape, (rows,))
    return converted(array, dtype)


def linear(
    x: ArrayLike,
    weight: ArrayLike | QuantizedTable,
    bias: ArrayLike | None = None,
    *,
    out: Array | None = None,
) -> Array:
    """``x @ weight.T + bias``, with the table read as it is stored.

    Parameters
    ----------
    x : array_like, shape (..., D)
        It is converted to the result's dtype, and never quantised.
    weight : array_like or QuantizedTable, shape (V, D)
        The table. It is never copied or widened whole.
    bias : array_like, shape (V,), optional
    out : ndarray, optional
        Where to put the result.

    Returns
    -------
    ndarray, shape (..., V)
        float64 for a table of float64 or integers, and float32 for any other.

    Examples
    --------
    >>> ck.linear([1, 2], np.float16([[1, 0], [0, 1], [1, 1]]), bias=[0, 0, 10])
    array([ 1.,  2., 13.], dtype=float32)
    """
    op = "linear"
    x, table, bits, dtype = as_operands(op, "x", x, "weight", weight)
    bias = one_for_each_row(op, "bias", bias, len(table), dtype)
    result = result_for(op, out, (*x.shape[:-1], len(table)), dtype, x, table, bias)
    if result.size:
        queries, y = typed(matrix_view(converted(x, dtype))), typed(matrix_view(result))
        kernel.linear[y.ctype](queries, matrix_view(table), bits, bias, y)
    return deliver(result, out)
