"""Exact search for the rows of a table that are nearest to each query."""

from __future__ import annotations

from typing import SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from .._kernels import search as kernel
from .arguments import FLOAT32, INT64, Array, as_array, as_choice, as_integer, require_broadcast
from .linear import as_operands, converted
from .quantize import QuantizedTable
from .results import result_for
from .top_k import TopK
from .views import View, flat_view, matrix_view, typed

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
        first_mask, offsets = (None, None) if mask is None else _mask_rows(mask, leading, rows)
        if metric == "cosine" and x.itemsize > dtype.itemsize and x.dtype.kind == "f":
            x = _near_length_one(x)
        matrix = typed(matrix_view(converted(x, dtype)))
        results = values.reshape(-1, 1, k), indices.reshape(-1, 1, k)
        kernel.search[matrix.ctype](
            matrix, matrix_view(table), bits, kind, first_mask, offsets, *results
        )
    return TopK(values, indices)


def _near_length_one(x: Array) -> Array:
    """Float64 queries times powers of two, so that float32 keeps their direction."""
    scaled = result_for("search", None, x.shape, FLOAT32)
    with np.errstate(all="ignore"):
        largest = np.maximum(x.max(-1, keepdims=True), -x.min(-1, keepdims=True))
        np.ldexp(x, -np.frexp(largest)[1], out=scaled)
    return scaled


def _mask_rows(mask: Array, leading: tuple[int, ...], rows: int) -> tuple[View, Array]:
    """The first query's mask, and how many bytes after it each query's starts."""
    mask = np.broadcast_to(mask, (*mask.shape[:-1], rows))
    offsets = np.zeros(leading, INT64)
    for axis in range(-mask.ndim, -1):
        steps = np.arange(mask.shape[axis]) * mask.strides[axis]
        offsets += steps.reshape(-1, *[1] * (-2 - axis))
    return flat_view(mask[(0,) * (mask.ndim - 1)]), offsets.ravel()
