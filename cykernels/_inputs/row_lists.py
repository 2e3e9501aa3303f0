"""Lists of a table's rows, one for each query: linear's ids, and a search's filters."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.arrays import copy_as
from .arguments import INT64, Array, require_broadcast
from .bags import joined, ragged_bags
from .id_arrays import as_ids, as_int64, first_bad_id
from .ids import bad_id_error, place_name


@dataclass(slots=True)
class RowLists:
    ids: Array  # A copy in int64, so that no other thread can change what has been checked.
    starts: Array  # Of each list, and then the number of ids.
    numbers: Array | None  # Each query's list. None if there is one list, or one for each query.


def lists_from_array(
    op: str, name: str, ids: Array, leading: tuple[int, ...], n_rows: int, skipped: int | None
) -> RowLists:
    """`ids` has the shape (..., N), and its other axes broadcast to the queries' `leading` ones."""
    if not ids.ndim:
        raise ValueError(f"{op}: {name} has shape (); it must have an axis that lists rows")
    require_broadcast(op, name, ids.shape, (*leading, ids.shape[-1]))
    ids = without_repeats(ids)
    copy = copy_as(as_int64(ids), INT64).reshape(-1)
    if (position := first_bad_id(copy, n_rows, skipped)) >= 0:
        raise bad_id_error(op, place_name(name, position, ids.shape), ids.flat[position], n_rows)
    starts = np.arange(math.prod(ids.shape[:-1]) + 1) * ids.shape[-1]
    return RowLists(copy, starts, list_numbers(ids.shape[:-1], leading))


def as_row_lists(op: str, name: str, value: Any, leading: tuple[int, ...], n_rows: int) -> RowLists:
    """From an array, or from bags of any lengths. The ids may include -1."""
    parts = None if _is_flat_or_deep_list(value) else ragged_bags(op, name, value, n_rows)
    if parts is None:
        return lists_from_array(op, name, as_ids(op, name, value), leading, n_rows, -1)
    bags = joined(parts)
    shape = leading if bags.number == math.prod(leading) else (bags.number,)
    if shape not in (leading, (1,), leading[-1:]):
        raise ValueError(
            f"{op}: {name} has {bags.number} lists; it must have one for each of the "
            f"{math.prod(leading)} queries, or be one flat list"
        )
    copy = copy_as(as_int64(bags.ids), INT64).reshape(-1)
    if (position := first_bad_id(copy, n_rows, -1)) >= 0:
        raise bad_id_error(op, bags.place(position), bags.ids.flat[position], n_rows)
    return RowLists(copy, bags.all_starts(), list_numbers(shape, leading))


def without_repeats(array: Array) -> Array:
    """The array with length 1 along each axis, except the last, that is only broadcast."""
    if 0 not in array.strides[:-1]:
        return array
    return array[tuple(slice(None if stride else 1) for stride in array.strides[:-1])]


def list_numbers(shape: tuple[int, ...], leading: tuple[int, ...]) -> Array | None:
    """`RowLists.numbers`, for lists in a `shape` that broadcasts to the queries' `leading` one."""
    if (count := math.prod(shape)) in (1, math.prod(leading)):
        return None
    return np.broadcast_to(np.arange(count).reshape(shape), leading).ravel()


def _is_flat_or_deep_list(value: Any) -> bool:
    """Whether `value` is an empty list or lists nested three deep, which only an array can be."""
    if not isinstance(value, list | tuple):
        return False
    return not value or np.ndim(value[0]) > 1
