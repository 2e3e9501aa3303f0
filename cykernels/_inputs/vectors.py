"""Columns of vectors from Arrow, polars and pandas, as tables and as queries."""

import sys
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from .arguments import Array, as_array
from .columns import arrow_chunks, object_lists
from .tensors import is_instance

# A chunk's number of rows, its first null row, its rows' length or lengths, and all its numbers.
_Chunk = tuple[int, int | None, Any, Any]


def vector_chunks(op: str, name: str, column: Any) -> list[Array] | None:
    """The rows as C-ordered matrices of one dtype, or None if `column` is not a column of lists.

    Arrow's and polars' chunks are not copied, unless they hold bools or null numbers.
    """
    if chunks := arrow_chunks(column):
        return _as_matrices(op, name, _from_arrow(chunks))
    if is_instance(column, "polars", "Series"):
        is_nested = isinstance(column.dtype, (_polars().Array, _polars().List))
        return _as_matrices(op, name, _from_polars(column)) if is_nested else None
    if (cells := object_lists(op, name, column)) and not isinstance(cells[0], str | bytes | dict):
        return _as_matrices(op, name, _from_objects(cells))
    return None


def as_vectors(op: str, name: str, value: Any) -> Array:
    """As `as_array`, but a column of vectors is a matrix."""
    chunks = vector_chunks(op, name, value)
    if chunks is None:
        return as_array(op, name, value)
    return chunks[0] if len(chunks) == 1 else np.concatenate(chunks)


def _as_matrices(op: str, name: str, chunks: Iterator[_Chunk]) -> list[Array]:
    matrices: list[Array] = []
    first_row, width = 0, None
    for n_rows, null_row, lengths, numbers in chunks:
        if null_row is not None:
            raise ValueError(f"{op}: row {first_row + null_row} of {name} is null; {_RULE}")
        lengths = np.atleast_1d(lengths)
        if width is None and lengths.size:
            width = int(lengths[0])
        if n_rows and (lengths != width).any():
            row = int(np.argmax(lengths != width))
            _refuse_length(op, name, first_row + row, lengths[row], width)
        values = as_array(op, name, numbers)
        if values.size != n_rows * (width or 0) and width:
            raise ValueError(f"{op}: the rows of {name} are not vectors of numbers")
        if n_rows or not matrices:
            matrices.append(values.reshape(-1)[: n_rows * (width or 0)].reshape(n_rows, width or 0))
        first_row += n_rows
    if len(matrices) > 1 and not len(matrices[0]):
        del matrices[0]
    dtype = np.result_type(*{matrix.dtype for matrix in matrices})
    return [np.ascontiguousarray(matrix, dtype) for matrix in matrices]


_RULE = "each row must be a vector, and all must have the same length"


def _refuse_length(op: str, name: str, row: int, length: int, width: int | None) -> NoReturn:
    raise ValueError(f"{op}: row {row} of {name} has length {length}, and row 0 {width}; {_RULE}")


def _polars() -> Any:
    return sys.modules["polars"]


def _from_arrow(chunks: list[Any]) -> Iterator[_Chunk]:
    for chunk in chunks:
        null_row = chunk.is_null().index(True).as_py() if chunk.null_count else None
        lengths = getattr(chunk.type, "list_size", None)
        yield (
            len(chunk),
            null_row,
            chunk.value_lengths() if lengths is None else lengths,
            chunk.flatten(),
        )


def _from_polars(series: Any) -> Iterator[_Chunk]:
    # Not through to_arrow(), which needs pyarrow.
    for chunk in series.get_chunks():
        null_row = chunk.is_null().arg_true()[0] if chunk.null_count() else None
        is_array = isinstance(chunk.dtype, _polars().Array)
        lengths = chunk.dtype.size if is_array else chunk.list.len().to_numpy()
        yield len(chunk), null_row, lengths, chunk.reshape((-1,))


def _from_objects(cells: list[Any]) -> Iterator[_Chunk]:
    null_row = next(
        (row for row, cell in enumerate(cells) if type(cell) is tuple and not cell), None
    )
    yield (
        len(cells),
        null_row,
        [len(cell) if hasattr(cell, "__len__") else 1 for cell in cells],
        cells,
    )
