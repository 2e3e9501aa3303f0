"""Exact search for the rows of a table that are nearest to each query."""

from __future__ import annotations

import math
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from .._kernels import search as kernel
from .arguments import INT64, Array, as_array, as_choice, as_integer, require_broadcast
from .linear import as_operands, converted
from .quantize import QuantizedTable
from .results import result_for
from .top_k import TopK
from .views import View, matrix_view, typed

_METRICS = ("dot", "cosine", "euclidean")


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
    op = "search"
    x, table, bits, dtype = as_operands(op, "queries", queries, "weight", weight)
    k, rows, leading = as_integer(op, "k", k), len(table), x.shape[:-1]
    if not 0 <= k <= rows:
        raise ValueError(f"{op}: k is {k}; it must lie in [0, {rows}], the table's number of rows")
    kind = as_choice(op, "metric", metric, _METRICS)
    if mask is not None:
        mask = as_array(op, "mask", mask)
        if mask.dtype.kind != "b":
            raise TypeError(f"{op}: mask has dtype {mask.dtype}; it must have dtype bool")
        require_broadcast(op, "mask", mask.shape, (*leading, rows))
    values = result_for(op, None, (*leading, k), dtype)
    indices = result_for(op, None, (*leading, k), INT64)
    if indices.size:
        masks, mask_rows = (None, None) if mask is None else _distinct_rows(mask, leading, rows)
        matrix = typed(matrix_view(converted(x, dtype)))
        results = values.reshape(-1, 1, k), indices.reshape(-1, 1, k)
        kernel.search[matrix.ctype](
            matrix, matrix_view(table), bits, kind, masks, mask_rows, *results
        )
    return TopK(values, indices)


def _distinct_rows(mask: Any, leading: tuple[int, ...], rows: int) -> tuple[View, Array]:
    """The mask as a matrix, and each query's row of that. What is broadcast is not copied."""
    mask = np.atleast_1d(mask)
    mask = mask[tuple(slice(None if stride else 1) for stride in mask.strides)]
    count = math.prod(mask.shape[:-1])
    numbers = np.arange(count, dtype=INT64).reshape(mask.shape[:-1])
    matrix = np.broadcast_to(mask.reshape(count, -1), (count, rows))
    return matrix_view(matrix), np.broadcast_to(numbers, leading).ravel()
