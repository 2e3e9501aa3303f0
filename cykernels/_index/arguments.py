"""Checks and converts the rows and the ids that an index is given."""

from __future__ import annotations

from collections.abc import Sized
from typing import Any

import numpy as np

from .._inputs.arguments import INT64, Array, DType, as_array, as_number, computed_dtype
from .._inputs.id_arrays import as_ids
from .._inputs.owners import is_mapped_read_only
from .._inputs.tables import QuantizedRows, describe_chunks, table_shape
from .._inputs.vectors import as_vectors, vector_chunks
from .._kernels.quantize import dequantize, quantize
from .._runtime.arrays import empty
from .chunks import Chunks, as_chunks, slices

MAX_ID = 2**63 - 1


def as_first_rows(op: str, weight: Any) -> tuple[Chunks, str | None]:
    """The rows of a new index, which nobody can change, and their quantised format."""
    format = weight._format if isinstance(weight, QuantizedRows) else None
    arrays = [weight._data] if format else _as_matrices(op, weight)
    # A read-only flag alone says nothing of the memory's owner.
    if all(map(is_mapped_read_only, arrays)):
        return as_chunks(*arrays), format
    return as_chunks(_joined(op, arrays, arrays[0].dtype.newbyteorder("="))), format


def as_added_rows(op: str, weight: Any, width: int, dtype: DType, format: str | None) -> Array:
    """The rows as the index stores them. They may be the caller's memory."""
    has_no_width = getattr(weight, "ndim", 1) == 1 and not isinstance(weight, QuantizedRows)
    if has_no_width and isinstance(weight, Sized) and not len(weight):  # An empty list or column.
        weight = np.empty((0, width), dtype)
    if isinstance(weight, QuantizedRows):
        _check_width(op, table_shape(op, weight), width)
        if weight._format == format:
            return weight._data
        weight = dequantize(weight)
    arrays = _as_matrices(op, weight)
    _check_width(op, (sum(map(len, arrays)), arrays[0].shape[1]), width)
    if format:
        return quantize(op, describe_chunks(arrays), format)
    if dtype.kind in "iub" and arrays[0].dtype.kind not in "iub":
        raise TypeError(
            f"{op}: weight has dtype {arrays[0].dtype}, but the index holds {dtype}; to add "
            "floats, make the index from floats"
        )
    return (
        arrays[0] if len(arrays) == 1 and arrays[0].dtype == dtype else _joined(op, arrays, dtype)
    )


def as_new_ids(op: str, value: Any, n_rows: int) -> Array:
    """A checked copy."""
    given = as_ids(op, "ids", value, ValueError)
    if given.shape != (n_rows,):
        raise ValueError(
            f"{op}: ids has shape {given.shape}; it must have shape ({n_rows},), with an id for "
            "each row of weight"
        )
    ids = given.astype(INT64)  # A uint64 that is too large turns negative.
    in_order = np.sort(ids) if n_rows > 1 else ids
    if n_rows and in_order[0] < 0:
        place = (ids < 0).argmax()
        raise ValueError(f"{op}: ids[{place}] is {given[place]}; an id must lie in [0, 2**63)")
    if n_rows > 1 and (is_repeat := in_order[1:] == in_order[:-1]).any():
        first, second = np.flatnonzero(ids == in_order[is_repeat.argmax()])[:2]
        raise ValueError(
            f"{op}: ids[{first}] and ids[{second}] are both {ids[first]}; each row needs its own id"
        )
    return ids


def next_ids(op: str, first: int, n_rows: int) -> Array:
    if first + n_rows - 1 > MAX_ID:
        raise ValueError(
            f"{op}: the index has held the id {first - 1}, so it cannot number {n_rows} more rows "
            "below 2**63; pass their ids"
        )
    return np.arange(first, first + n_rows, dtype=np.uint64).view(INT64)


def as_recall(op: str, value: Any) -> float:
    if not 0 < (recall := as_number(op, "recall", value)) <= 1:
        raise ValueError(f"{op}: recall is {recall}; it must lie in (0, 1]")
    return recall


def as_sample_queries(op: str, value: Any, width: int) -> Array:
    queries = as_vectors(op, "queries", value)
    computed_dtype(op, "queries", queries.dtype)
    if queries.shape[-1:] != (width,) or not queries.size:
        raise ValueError(
            f"{op}: queries has shape {queries.shape}; it must hold some vectors of the index's "
            f"width, {width}"
        )
    return queries.reshape(-1, width)


def _as_matrices(op: str, weight: Any) -> list[Array]:
    is_array = type(weight) is np.ndarray and not weight.dtype.hasobject
    arrays = [weight] if is_array else vector_chunks(op, "weight", weight)
    arrays = arrays or [as_array(op, "weight", weight)]
    computed_dtype(op, "weight", arrays[0].dtype)
    table_shape(op, arrays[0])  # It refuses what is no matrix.
    return arrays


def _check_width(op: str, shape: tuple[int, int], width: int) -> None:
    if shape[1] != width:
        raise ValueError(f"{op}: weight has shape {shape}; its width must be the index's, {width}")


def _joined(op: str, arrays: list[Array], dtype: DType) -> Array:
    """A copy of the rows as one C-ordered matrix of `dtype`."""
    joined, start = empty((sum(map(len, arrays)), arrays[0].shape[1]), dtype), 0
    for rows in [array[part] for array in arrays for part in slices(*array.shape)]:
        converted = joined[start : start + len(rows)]
        with np.errstate(all="ignore"):
            converted[...] = rows
        if not np.can_cast(rows.dtype, dtype) and (lost := _overflows(rows, converted)).any():
            row, col = np.argwhere(lost)[0]
            raise ValueError(
                f"{op}: row {start + row} of weight holds {rows[row, col]}, which does not fit in "
                f"the index's dtype, {dtype}"
            )
        start += len(rows)
    return joined


def _overflows(rows: Array, converted: Array) -> Array:
    if converted.dtype.kind in "iub":
        return np.not_equal(converted, rows)
    return np.logical_and(np.isinf(converted), np.isfinite(rows))
