"""Columns of vectors from Arrow, polars and pandas, as tables and as queries."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .arguments import Array, as_array
from .columns import arrow_chunks, object_lists
from .tensors import is_instance

_RULE = "each row must be a vector of numbers, and all must have the same length"


class _Chunk(NamedTuple):
    n_rows: int
    null_row: int | None  # The first.
    lengths: Any  # Of each row, or one number if the type fixes it.
    numbers: Any  # Of all its rows.


def vector_chunks(op: str, name: str, column: Any) -> list[Array] | None:
    """The rows as C-ordered matrices of one dtype, or None if `column` is not a column of lists.

    Arrow's and polars' chunks are not copied, unless they hold bools or null numbers.
    """
    if chunks := arrow_chunks(column):
        return _as_matrices(op, name, map(_from_arrow, _without_empty(chunks)))
    if is_instance(column, "polars", "Series"):
        is_vector = is_instance(column.dtype, "polars", "Array") and len(column.dtype.shape) == 1
        if not (is_vector or is_instance(column.dtype, "polars", "List")):
            return None
        return _as_matrices(op, name, map(_from_polars, _without_empty(column.get_chunks())))
    if (cells := object_lists(op, name, column)) and not isinstance(cells[0], str | bytes | dict):
        return _as_matrices(op, name, [_from_objects(cells)])
    return None


def as_vectors(op: str, name: str, value: Any) -> Array:
    """As `as_array`, but a column of vectors is a matrix."""
    chunks = vector_chunks(op, name, value)
    if chunks is None:
        return as_array(op, name, value)
    return chunks[0] if len(chunks) == 1 else np.concatenate(chunks)


def _as_matrices(op: str, name: str, chunks: Iterable[_Chunk]) -> list[Array]:
    matrices: list[Array] = []
    first_row = 0
    for chunk in chunks:
        if chunk.null_row is not None:
            raise ValueError(f"{op}: row {first_row + chunk.null_row} of {name} is null; {_RULE}")
        lengths = np.atleast_1d(chunk.lengths)
        width = matrices[0].shape[1] if matrices else int(lengths[0]) if lengths.size else 0
        if (is_ragged := lengths != width).any():
            row = int(is_ragged.argmax())
            raise ValueError(
                f"{op}: row {first_row + row} of {name} has length {lengths[row]}, but row 0 has "
                f"length {width}; {_RULE}"
            )
        # Some versions of polars flatten an empty list to a null.
        numbers = as_array(op, name, chunk.numbers if width else chunk.numbers[:0])
        if numbers.size != chunk.n_rows * width:
            raise ValueError(f"{op}: {name} holds lists of lists; {_RULE}")
        matrices.append(numbers.reshape(chunk.n_rows, width))
        first_row += chunk.n_rows
    dtype = np.result_type(*{matrix.dtype for matrix in matrices})
    return [np.ascontiguousarray(matrix, dtype) for matrix in matrices]


def _without_empty(chunks: list[Any]) -> list[Any]:
    return [chunk for chunk in chunks if len(chunk)] or chunks[:1]


def _from_arrow(chunk: Any) -> _Chunk:
    null_row = chunk.is_null().index(True).as_py() if chunk.null_count else None
    lengths = chunk.type.list_size if hasattr(chunk.type, "list_size") else chunk.value_lengths()
    return _Chunk(len(chunk), null_row, lengths, chunk.flatten())


def _from_polars(chunk: Any) -> _Chunk:
    # Not through to_arrow(), which needs pyarrow.
    null_row = chunk.is_null().arg_true()[0] if chunk.null_count() else None
    is_array = is_instance(chunk.dtype, "polars", "Array")
    lengths = chunk.dtype.size if is_array else chunk.list.len().to_numpy()
    return _Chunk(len(chunk), null_row, lengths, chunk.reshape((-1,)))


def _from_objects(cells: list[Any]) -> _Chunk:
    """`object_lists` has put () for each null."""
    nulls = (row for row, cell in enumerate(cells) if type(cell) is tuple and not cell)
    lengths = [len(cell) if hasattr(cell, "__len__") else 1 for cell in cells]
    return _Chunk(len(cells), next(nulls, None), lengths, cells)
