"""Rows of a table by id."""

from __future__ import annotations

from typing import SupportsIndex

from numpy.typing import ArrayLike, DTypeLike

from .._inputs.arguments import Array
from .._kernels import embedding as kernel
from .quantize import QuantizedTable


def embedding(
    ids: ArrayLike,
    weight: ArrayLike | QuantizedTable,
    padding_idx: SupportsIndex | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """Look up a row of a table for each id.

    If `weight` is a PyTorch tensor on a GPU, the call runs there and returns a tensor.

    Parameters
    ----------
    ids : array_like of int
        Row numbers in ``[0, V)``, of any shape.
    weight : array_like or QuantizedTable, shape (V, ...)
        The table, of any fixed-size dtype. It is never copied, so it may be a memory map.
    padding_idx : int, optional
        An id whose rows come out as zeros. A negative one counts from the end.
    dtype : dtype, optional
        A float dtype, to which the rows of a float or quantised table are converted.
    out : ndarray, optional
        Where to put the result.

    Returns
    -------
    ndarray, shape ``ids.shape + weight.shape[1:]``
        The rows, by default in the table's dtype, or float32 if it is quantised.

    Raises
    ------
    IndexError
        If an id is outside ``[0, V)``. Negative ids do not wrap.

    Examples
    --------
    >>> ck.embedding([2, 0], [[1, 2], [3, 4], [5, 6]], padding_idx=0)
    array([[5, 6],
           [0, 0]])
    """
    return kernel.embedding(ids, weight, padding_idx, dtype, out)
