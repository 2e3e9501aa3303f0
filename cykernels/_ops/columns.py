"""Columns of lists from Arrow, polars and pandas, each taken apart by its own library."""

import sys
from typing import Any

import numpy as np

from .arguments import Array, as_array
from .ids import is_null
from .tensors import is_instance


def list_chunks(column: Any) -> list[tuple[Array, Array]] | None:
    """For each chunk, all its values and its lists' lengths. None if `column` is something else.

    A null list has length 0. A null value becomes NaN or None, as in `numpy.asarray`.
    """
    if is_instance(getattr(column, "dtype", None), "pandas", "ArrowDtype"):
        column = sys.modules["pyarrow"].array(column)
    if is_instance(column, "pyarrow", "ChunkedArray"):
        return _from_arrow(column.chunks or [column.combine_chunks()])
    if is_instance(column, "pyarrow", "Array"):
        return _from_arrow([column])
    if is_instance(column, "polars", "Series"):
        return _from_polars(column)
    return None


def _from_arrow(chunks: list[Any]) -> list[tuple[Array, Array]] | None:
    types, kind = sys.modules["pyarrow"].types, chunks[0].type
    if not (types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)):
        return None
    # Unlike .values and .offsets, these leave out what is sliced off or lies under a null.
    return [
        (np.asarray(chunk.flatten()), np.asarray(chunk.value_lengths().fill_null(0)))
        for chunk in chunks
    ]


def _from_polars(series: Any) -> list[tuple[Array, Array]] | None:
    # Not through to_arrow(), which needs pyarrow.
    if is_instance(series.dtype, "polars", "Array"):
        series = series.arr.to_list()
    if not is_instance(series.dtype, "polars", "List"):
        return None
    lengths = series.list.len().fill_null(0)
    # Versions of polars differ in whether an empty list explodes to a null.
    values = series.filter(lengths > 0).explode().head(lengths.sum())
    return [(values.to_numpy(), lengths.to_numpy())]


def object_lists(op: str, name: str, column: Any) -> list[Any] | None:
    """The lists in an object array or a pandas series, with () for a null one, or else None."""
    if not isinstance(getattr(column, "dtype", None), np.dtypes.ObjectDType) or column.ndim != 1:
        return None
    cells = as_array(op, name, column)
    lists = [each if hasattr(each, "__len__") or not is_null(each) else () for each in cells]
    return lists if not lists or hasattr(lists[0], "__len__") else None
