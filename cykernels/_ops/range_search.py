"""Exact search for all the rows of a table that are near enough to each query."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, SupportsFloat, SupportsIndex

from numpy.typing import ArrayLike

from .._inputs.arguments import Array
from .._inputs.bags import BagLike
from .._kernels import range_search as kernel
from .quantize import QuantizedTable


class Neighbors(NamedTuple):
    """What `range_search` returns: the three arrays of a CSR matrix, in SciPy's order.

    Query i has the ``values`` and ``indices`` from ``offsets[i]`` up to ``offsets[i + 1]``. Give
    SciPy copies of them, since it may sort them in place.
    """

    values: Array
    indices: Array
    offsets: Array


def range_search(
    queries: ArrayLike | None,
    weight: ArrayLike | QuantizedTable,
    threshold: SupportsFloat,
    *,
    metric: str = "dot",
    mask: ArrayLike | None = None,
    candidates: BagLike | None = None,
    exclude: BagLike | None = None,
    max_results: SupportsIndex = 100_000_000,
    progress: Callable[[int], object] | None = None,
) -> Neighbors:
    """Every row of a table whose value is at least `threshold` or, for a distance, at most that.

    Each query's rows come best first, with ties to the lower index. NaN never passes.

    Parameters
    ----------
    queries : array_like, shape (..., D), or None
        None makes each row of the table a query. A row then finds its duplicates, but not itself.
    weight : array_like or QuantizedTable, shape (V, D)
    threshold : float
    metric, mask, candidates, exclude, progress
        As for `search`.
    max_results : int, default 100,000,000
        More rows than this, over all queries, is a ValueError.

    Returns
    -------
    values : ndarray, shape (n_hits,)
        In the dtype that `linear` gives.
    indices : ndarray of int64, shape (n_hits,)
    offsets : ndarray of int64, shape (n_queries + 1,)
        Where each query's hits start, in C order, and then their number.

    Examples
    --------
    >>> ck.range_search([[0], [9]], [[2], [1], [5]], 2, metric="euclidean")
    Neighbors(values=array([1., 2.]), indices=array([1, 0]), offsets=array([0, 2, 2]))
    """
    return Neighbors._make(
        kernel.range_search(
            queries, weight, threshold, metric, mask, candidates, exclude, max_results, progress
        )
    )
