"""Lookups with the conventions of exported Paddle and Paddle-Lite models."""

from __future__ import annotations

from typing import overload

from numpy.typing import ArrayLike

from .._inputs.arguments import Array, Padding
from .._inputs.lod import LoDTensor
from .._kernels import lookup_table as kernel
from .quantize import QuantizedTable


@overload
def lookup_table(
    ids: LoDTensor,
    weight: ArrayLike | QuantizedTable,
    padding_idx: Padding = -1,
    *,
    out: Array | None = None,
) -> LoDTensor: ...
@overload
def lookup_table(
    ids: ArrayLike,
    weight: ArrayLike | QuantizedTable,
    padding_idx: Padding = -1,
    *,
    out: Array | None = None,
) -> Array: ...
def lookup_table(
    ids: ArrayLike | LoDTensor,
    weight: ArrayLike | QuantizedTable,
    padding_idx: Padding = -1,
    *,
    out: Array | None = None,
) -> Array | LoDTensor:
    """Look up rows for ids whose last dimension is 1, which the rows replace.

    If `weight` is a PyTorch tensor on a GPU, the call runs there and returns a tensor.

    Parameters
    ----------
    ids : array_like or LoDTensor, shape (..., 1)
        Integers, or floats that are whole numbers.
    weight : array_like or QuantizedTable, shape (V, D)
        The table, of any fixed-size dtype.
    padding_idx : int, optional
        An id whose rows come out as zeros. -1 and None mean no padding. Any other value is
        compared with each id before the bounds check, so it may lie outside the table.
    out : ndarray, optional
        Where to put the rows.

    Returns
    -------
    ndarray or LoDTensor, shape (..., D)
        A `LoDTensor` with the same ``lod`` if `ids` is one.

    Examples
    --------
    >>> ck.lookup_table([[1], [-100]], [[1, 2], [3, 4]], padding_idx=-100)
    array([[3, 4],
           [0, 0]])
    """
    return kernel.lookup_table("lookup_table", ids, weight, padding_idx, out, replaces_last=True)


@overload
def lookup_table_v2(
    ids: LoDTensor,
    weight: ArrayLike | QuantizedTable,
    padding_idx: Padding = -1,
    *,
    out: Array | None = None,
) -> LoDTensor: ...
@overload
def lookup_table_v2(
    ids: ArrayLike,
    weight: ArrayLike | QuantizedTable,
    padding_idx: Padding = -1,
    *,
    out: Array | None = None,
) -> Array: ...
def lookup_table_v2(
    ids: ArrayLike | LoDTensor,
    weight: ArrayLike | QuantizedTable,
    padding_idx: Padding = -1,
    *,
    out: Array | None = None,
) -> Array | LoDTensor:
    """Like `lookup_table`, for ids of any shape. The rows add a dimension.

    Returns
    -------
    ndarray or LoDTensor, shape ``ids.shape + (D,)``

    Examples
    --------
    >>> ck.lookup_table_v2([[1], [0]], [[1, 2], [3, 4]]).shape
    (2, 1, 2)
    """
    return kernel.lookup_table(
        "lookup_table_v2", ids, weight, padding_idx, out, replaces_last=False
    )
