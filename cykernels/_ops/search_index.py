"""A table that is prepared for many searches."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, SupportsFloat, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.arguments import Array, as_array
from .._inputs.bags import BagLike
from .._inputs.owners import is_mapped_read_only
from .._inputs.tables import describe_chunks, table_shape
from .._inputs.vectors import vector_chunks
from .._kernels.search_index import index_table
from .quantize import QuantizedTable
from .range_search import Neighbors, range_search
from .search import search
from .top_k import TopK


class SearchIndex:
    """A table with an 8-bit copy, from which a search rules out nearly all rows.

    Its searches give exactly what `search` and `range_search` give. One query then reads about a
    quarter of the bytes of a float32 table. A pickle holds only the table and the metric.

    Parameters
    ----------
    weight : array_like or QuantizedTable, shape (V, D)
        It is copied, so that no later change makes the index wrong. Only a read-only memory map
        is kept as it is.
    metric : {"dot", "cosine", "euclidean"}

    Examples
    --------
    >>> index = ck.SearchIndex([[0, 0], [3, 3], [9, 9]], "euclidean")
    >>> len(index), index.search([3, 4], 2).indices
    (3, array([1, 0]))
    """

    __slots__ = ("_metric", "_shape", "_stored", "_table")

    def __init__(self, weight: ArrayLike | QuantizedTable, metric: str = "dot") -> None:
        op = "SearchIndex"
        self._stored: list[Any]  # The table, or its chunks.
        if isinstance(weight, QuantizedTable):
            self._stored = [QuantizedTable(_unchanging(weight.data), format=weight.format)]
        elif chunks := vector_chunks(op, "weight", weight):
            self._stored = [_unchanging(chunk) for chunk in chunks]
        else:
            self._stored = [_unchanging(as_array(op, "weight", weight))]
        table = describe_chunks(self._stored) if self._stored[1:] else self._stored[0]
        self._shape, self._metric = table_shape(op, table), metric
        self._table = index_table(op, table, metric)

    def __len__(self) -> int:
        return self._shape[0]

    def __repr__(self) -> str:
        return f"SearchIndex(shape={self._shape}, metric={self._metric!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        table = np.concatenate(self._stored) if self._stored[1:] else self._stored[0]
        return type(self), (table, self._metric)

    def search(
        self,
        queries: ArrayLike | None,
        k: SupportsIndex,
        *,
        mask: ArrayLike | None = None,
        candidates: BagLike | None = None,
        exclude: BagLike | None = None,
        progress: Callable[[int], object] | None = None,
    ) -> TopK:
        """As `cykernels.search`, with this table and metric."""
        return search(
            queries,
            self._table,
            k,
            metric=self._metric,
            mask=mask,
            candidates=candidates,
            exclude=exclude,
            progress=progress,
        )

    def range_search(
        self,
        queries: ArrayLike | None,
        threshold: SupportsFloat,
        *,
        mask: ArrayLike | None = None,
        candidates: BagLike | None = None,
        exclude: BagLike | None = None,
        max_results: SupportsIndex = 100_000_000,
        progress: Callable[[int], object] | None = None,
    ) -> Neighbors:
        """As `cykernels.range_search`, with this table and metric."""
        return range_search(
            queries,
            self._table,
            threshold,
            metric=self._metric,
            mask=mask,
            candidates=candidates,
            exclude=exclude,
            max_results=max_results,
            progress=progress,
        )


def _unchanging(array: Array) -> Array:
    """A copy, unless the file is mapped read-only. A read-only flag says nothing of the owner."""
    return array if is_mapped_read_only(array) else array.copy()
