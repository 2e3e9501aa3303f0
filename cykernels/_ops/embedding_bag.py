"""Lookups pooled by bag."""

from __future__ import annotations

from typing import SupportsIndex

from numpy.typing import ArrayLike, DTypeLike

from .._inputs.arguments import Array
from .._inputs.bags import BagLike
from .._kernels import embedding_bag as kernel
from .quantize import QuantizedTable


def embedding_bag(
    ids: BagLike,
    weight: ArrayLike | QuantizedTable,
    offsets: ArrayLike | None = None,
    *,
    mode: str = "mean",
    per_sample_weights: BagLike | None = None,
    mask: BagLike | None = None,
    padding_idx: SupportsIndex | None = None,
    include_last_offset: bool = False,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """Pool the rows of each bag of ids, without building the rows.

    Parameters
    ----------
    ids : array_like, list of lists, column of lists, CSR matrix or LoDTensor
        2-D with a bag in each row, 1-D with `offsets`, or a list of bags. A column may be from
        Arrow, polars or pandas, or an object array, and a null list is an empty bag. A SciPy CSR
        matrix has V columns, and its values are the weights. A `LoDTensor` has shape (N,) or
        (N, 1), and its last level gives the bags.
    weight : array_like or QuantizedTable, shape (V, D)
        The table: float16, bfloat16, float32 or float64. Integers and bools count as float64.
    offsets : array_like of int, optional
        Where each bag starts in 1-D `ids`. They start at 0 and never decrease.
    mode : {"mean", "sum", "max", "sqrt"}
        ``"sqrt"`` divides the sum by the square root of the count. ``"max"`` propagates NaN.
    per_sample_weights : array_like, optional
        A factor for each id's row, laid out as `ids` is. The divisor stays the count. Not for
        ``"max"``.
    mask : array_like, optional
        Bool, or integers that are all 0 or 1, laid out as `ids` is. A false place counts for
        nothing, also in the divisor, and its id is not checked.
    padding_idx : int, optional
        An id that is skipped, and not counted. A negative one counts from the end.
    include_last_offset : bool, default False
        Whether `offsets` ends with ``len(ids)``.
    dtype : dtype, optional
        The dtype of the result. By default that of the table, or float32 if it is quantised.
    out : ndarray, optional
        Where to put the result.

    Returns
    -------
    ndarray, shape (bags, D)
        An empty bag gives zeros.

    Examples
    --------
    >>> ck.embedding_bag([[0, 1], [], [1]], [[1.0, 2.0], [3.0, 4.0]])
    array([[2., 3.],
           [0., 0.],
           [3., 4.]])
    """
    options = mode, per_sample_weights, mask, padding_idx, include_last_offset
    return kernel.embedding_bag(ids, weight, offsets, *options, dtype, out)
