"""Exact search for the rows of a table that are nearest to each query."""

from __future__ import annotations

from typing import SupportsIndex

from numpy.typing import ArrayLike

from .._kernels import search as kernel
from .quantize import QuantizedTable
from .top_k import TopK


def search(
    queries: ArrayLike,
    weight: ArrayLike | QuantizedTable,
    k: SupportsIndex,
    *,
    metric: str = "dot",
    mask: ArrayLike | None = None,
) -> TopK:
    """Each query's `k` best rows of a table, best first, without an array of all the scores.

    Ties go to the lower index, and a row whose score is NaN ranks after every other.

    Parameters
    ----------
    queries : array_like, shape (..., D)
    weight : array_like or QuantizedTable, shape (V, D)
        The table, as for `linear`.
    k : int
        From 0 to V.
    metric : {"dot", "cosine", "euclidean"}
        The first two give the largest scores, and the last the smallest distances. "cosine"
        normalises both sides itself, and a zero vector scores 0.
    mask : array_like of bool, optional
        Broadcasts to (..., V). A false row is never returned.

    Returns
    -------
    values : ndarray, shape (..., k)
        In the dtype that `linear` gives. Where the mask leaves no row, -inf (for a distance, inf).
    indices : ndarray of int64, shape (..., k)
        Where the mask leaves no row, -1.

    Examples
    --------
    >>> values, indices = ck.search([3, 4], [[0, 0], [3, 3], [9, 9]], 2, metric="euclidean")
    >>> values, indices
    (array([1., 5.]), array([1, 0]))
    """
    return TopK._make(kernel.search(queries, weight, k, metric, mask))
