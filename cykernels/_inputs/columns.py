"""Columns of lists from Arrow, polars and pandas, each taken apart by its own library."""

import sys
from itertools import groupby
from typing import Any

import numpy as np

from .arguments import Array, as_array
from .ids import is_null
from .tensors import is_column_of_tensors, is_instance, to_arrow

_SMALL_CHUNK_BYTES, _JOINED_CHUNKS = 128 << 10, 1024


def list_chunks(column: Any) -> list[tuple[Any, Array]] | None:
    """For each chunk, all its values and its lists' lengths. None if `column` is something else.

    The values are a flat column of the same library. A null list has length 0.
    """
    if is_instance(column, "polars", "Series"):
        return _from_polars(column)
    if not (chunks := arrow_chunks(column)):
        return None
    # Unlike .values and .offsets, these leave out what is sliced off or lies under a null.
    return [
        (chunk.flatten(), np.asarray(chunk.value_lengths().fill_null(0)))
        for chunk in _with_small_ones_joined(chunks)
    ]


def arrow_chunks(column: Any) -> list[Any] | None:
    """The chunks of an Arrow column of lists, of which there is at least one, or else None."""
    if is_column_of_tensors(column := to_arrow(column)):
        return None
    if is_instance(column, "pyarrow", "ChunkedArray"):
        chunks = column.chunks or [column.combine_chunks()]
    elif is_instance(column, "pyarrow", "Array"):
        chunks = [column]
    else:
        return None
    chunks = [getattr(chunk, "storage", chunk) for chunk in chunks]  # Of an extension type.
    # Every kind of list has value_lengths, and so has a map.
    return (
        chunks if hasattr(chunks[0], "value_lengths") and not hasattr(chunks[0], "keys") else None
    )


def _with_small_ones_joined(chunks: list[Any]) -> list[Any]:
    """Each chunk takes about 0.1 ms to unpack and pool, in which much can be copied."""
    joined = []
    for is_small, run in groupby(chunks, lambda chunk: chunk.nbytes < _SMALL_CHUNK_BYTES):
        same_size, step = list(run), _JOINED_CHUNKS if is_small else 1
        for start in range(0, len(same_size), step):
            group = same_size[start : start + step]
            joined.append(sys.modules["pyarrow"].concat_arrays(group) if group[1:] else group[0])
    return joined


def _from_polars(series: Any) -> list[tuple[Any, Array]] | None:
    # Not through to_arrow(), which needs pyarrow.
    if is_instance(series.dtype, "polars", "Array"):
        series = series.arr.to_list()
    if not is_instance(series.dtype, "polars", "List"):
        return None
    lengths = series.list.len().fill_null(0)
    # Versions of polars differ in whether an empty list explodes to a null.
    values = series.filter(lengths > 0).explode().head(lengths.sum())
    return [(values, lengths.to_numpy())]


def object_lists(op: str, name: str, column: Any) -> list[Any] | None:
    """The lists in an object array or a pandas series, with () for a null one, or else None."""
    if not isinstance(getattr(column, "dtype", None), np.dtypes.ObjectDType) or column.ndim != 1:
        return None
    cells = as_array(op, name, column)
    lists = [each if hasattr(each, "__len__") or not is_null(each) else () for each in cells]
    return lists if not lists or hasattr(lists[0], "__len__") else None
