"""Ids, padding ids and tables, and the error for an id out of range."""

from typing import Any, NoReturn, overload

import numpy as np

from .._cuda.arrays import DeviceArray
from .._kernels.ids import first_bad_id
from .arguments import FLOAT64, INT64, Array, DType, Operand, as_integer, as_operand_beside


@overload
def as_ids(op: str, name: str, value: Any, *, too_large: type[Exception] = ...) -> Array: ...
@overload
def as_ids(op: str, name: str, value: Any, lead: object) -> Any: ...
def as_ids(
    op: str, name: str, value: Any, lead: object = None, *, too_large: type[Exception] = IndexError
) -> Operand:
    """Ids for `lead`. They are an ndarray unless both are on a GPU."""
    plain = type(value) is np.ndarray and type(lead) is not DeviceArray
    ids = value if plain else as_operand_beside(op, name, value, lead)
    if ids.dtype.kind in "iu":
        return ids
    if isinstance(value, list | tuple | range | int):
        # NumPy finds no integer dtype for an empty list, or for integers beyond 64 bits.
        items = np.array(value, object)
        if all(type(item) is int for item in items.flat):
            for position, item in enumerate(items.flat):
                if not -(2**63) <= item < 2**63:
                    place = place_name(name, position, items.shape)
                    raise too_large(f"{op}: {place} is {item}; it must fit in int64")
            return items.astype(INT64)
    raise not_integers(op, name, ids.dtype)


def not_integers(op: str, name: str, dtype: DType) -> TypeError:
    return TypeError(f"{op}: {name} has dtype {dtype}; it must have an integer dtype")


def require_table(op: str, shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(f"{op}: weight has shape {shape}; it must be 2-D, (rows, width)")


def padding_row(op: str, padding_idx: Any, rows: int) -> int | None:
    """The row that `padding_idx` names. A negative one counts from the end."""
    if padding_idx is None:
        return None
    row = as_integer(op, "padding_idx", padding_idx)
    if not -rows <= row < rows:
        raise ValueError(f"{op}: padding_idx is {row}, outside the valid range [{-rows}, {rows})")
    return row % rows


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


def check_ids(op: str, name: str, ids: Array, bound: int, padding: int | None = None) -> None:
    position = first_bad_id(ids, bound, padding)
    if position >= 0:
        raise bad_id_error(op, place_name(name, position, ids.shape), ids.flat[position], bound)


def whole_numbers(op: str, ids: Array, bound: int, padding: int | None) -> Array:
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


def report_bad_id(
    op: str, name: str, ids: Array, bound: int, padding: int | None = None
) -> NoReturn:
    """Raise for a kernel that met a bad id. Its threads cannot tell which is the first."""
    check_ids(op, name, ids, bound, padding)
    raise IndexError(f"{op}: {name} changed during the call, and left the range [0, {bound})")
