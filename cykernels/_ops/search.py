"""Exact search for the rows of a table that are nearest to each query."""

from __future__ import annotations

from collections.abc import Callable
from typing import SupportsIndex

from numpy.typing import ArrayLike

from .._inputs.bags import BagLike
from .._kernels import search as kernel
from .quantize import QuantizedTable
from .top_k import TopK


def search(
    queries: ArrayLike | None,
    weight: ArrayLike | QuantizedTable,
    k: SupportsIndex,
    *,
    metric: str = "dot",
    mask: ArrayLike | None = None,
    candidates: BagLike | None = None,
    exclude: BagLike | None = None,
    progress: Callable[[int], object] | None = None,
) -> TopK:
    """Each query's `k` best rows of a table, best first, without an array of all the scores.

    Ties go to the lower index, and a row whose score is NaN ranks after every other.

    Parameters
    ----------
    queries : array_like, shape (..., D), or None
        None makes each row of the table a query. A row then finds its duplicates, but not itself.
    weight : array_like or QuantizedTable, shape (V, D)
        The table, as for `linear`.
    k : int
        From 0 to V.
    metric : {"dot", "cosine", "euclidean"}
        The first two give the largest scores, and the last the smallest distances. "cosine"
        normalises both sides itself, and a zero vector scores 0.
    mask : array_like of bool, optional
        Broadcasts to (..., V). A false row is never returned.
    candidates, exclude : array_like of int, lists of lists, column of lists or CSR matrix, optional
        For each query, the only rows that it may find, and the rows that it may not. One flat list
        serves all queries. -1 is skipped, and a repeated id counts once.
    progress : callable, optional
        Is called a few times a second with the number of queries finished since its last call.

    Returns
    -------
    values : ndarray, shape (..., k)
        In the dtype that `linear` gives. Where no row is left, -inf (for a distance, inf).
    indices : ndarray of int64, shape (..., k)
        Where no row is left, -1.

    Examples
    --------
    >>> values, indices = ck.search([3, 4], [[0, 0], [3, 3], [9, 9]], 2, metric="euclidean")
    >>> values, indices
    (array([1., 5.]), array([1, 0]))
    >>> ck.search(None, [[1], [1], [5]], 1, metric="euclidean").indices
    array([[1],
           [0],
           [0]])
    """
    return TopK._make(
        kernel.search(queries, weight, k, metric, mask, candidates, exclude, progress)
    )
