"""Padding ids, float ids, and the errors for ids that are null or out of range."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .arguments import FLOAT64, INT64, Array, as_integer


def as_integer_ids(op: str, name: str, value: Any, ids: Array, too_large: type[Exception]) -> Array:
    """For a `value` that NumPy has turned into `ids` of another kind of dtype."""
    if isinstance(value, list | tuple | range | int):
        # NumPy finds no integer dtype for an empty list, or for integers beyond 64 bits.
        items = np.array(value, object)
        if all(type(item) is int for item in items.flat):
            for position, item in enumerate(items.flat):
                if not -(2**63) <= item < 2**63:
                    place = place_name(name, position, items.shape)
                    raise too_large(f"{op}: {place} is {item}; it must fit in int64")
            return items.astype(INT64)
    elif not isinstance(value, np.ndarray):  # A column of integers with a null converts to floats.
        refuse_nulls(op, ids, partial(place_name, name, shape=ids.shape))
    raise TypeError(f"{op}: {name} has dtype {ids.dtype}; it must have an integer dtype")


def whole_numbers(op: str, ids: Array, bound: int, padding: int | None) -> Array:
    """Float ids as int64."""
    wide = ids.astype(FLOAT64, order="C").reshape(-1)
    whole = np.isfinite(wide) & (np.floor(wide) == wide)
    if not whole.all():
        first = int(whole.argmin())
        place = place_name("ids", first, ids.shape)
        raise ValueError(f"{op}: {place} is {wide[first]}; a float id must be a whole number")
    if not (np.abs(wide) < 2**63).all():  # No integer could stand for it in the usual error.
        first = int((((wide < 0) | (wide >= bound)) & (wide != padding)).argmax())
        raise bad_id_error(op, place_name("ids", first, ids.shape), wide[first], bound)
    return wide.astype(INT64).reshape(ids.shape)


def is_null(value: Any) -> bool:
    """Whether `value` is None, NaN or pandas.NA."""
    if isinstance(value, float):
        return value != value
    return value is None or value is getattr(sys.modules.get("pandas"), "NA", None)


def refuse_nulls(op: str, ids: Array, place: Callable[[int], str]) -> None:
    """Raise at the first null, which `place` names from its position in C order."""
    if ids.dtype.kind in "fO":
        nulls = np.isnan(ids) if ids.dtype.kind == "f" else [is_null(id) for id in ids.flat]
        if np.any(nulls):
            raise ValueError(f"{op}: {place(int(np.argmax(nulls)))} is null; it must be an integer")


def padding_row(op: str, padding_idx: Any, rows: int) -> int | None:
    """The row that `padding_idx` names. A negative one counts from the end."""
    if padding_idx is None:
        return None
    row = as_integer(op, "padding_idx", padding_idx)
    if not -rows <= row < rows:
        raise ValueError(f"{op}: padding_idx is {row}, outside the valid range [{-rows}, {rows})")
    return row + rows if row < 0 else row


def skipped_id(op: str, name: str, value: Any) -> int | None:
    """A value that is compared with each id as it stands."""
    if value is None:
        return None
    number = as_integer(op, name, value)
    if not -(2**63) <= number < 2**63:
        raise ValueError(f"{op}: {name} is {number}; it must fit in int64")
    return number


def place_name(name: str, position: int, shape: tuple[int, ...]) -> str:
    """Such as "ids[1, 2]", for a position in C order."""
    return f"{name}[{', '.join(map(str, np.unravel_index(position, shape))) or '()'}]"


def bad_id_error(op: str, place: str, value: object, bound: int) -> IndexError:
    return IndexError(f"{op}: {place} is {value}, outside the valid range [0, {bound})")
