"""Ids, padding ids and tables, and the error for an id out of range."""

cimport numpy as cnp

from cykernels._ops.arguments cimport as_array

import sys
from functools import partial

import numpy as np

from .arguments import INT64, as_integer
from .id_arrays import first_bad_id

cnp.import_array()


def as_ids(op, name, value, *, too_large=IndexError):
    cdef object ids = as_array(op, name, value)
    if cnp.PyArray_ISINTEGER(ids):
        return ids
    if isinstance(value, list | tuple | range | int):
        # NumPy finds no integer dtype for an empty list, or for integers beyond 64 bits.
        items = np.array(value, object)
        if all([type(item) is int for item in items.flat]):
            for position, item in enumerate(items.flat):
                if not -(2**63) <= item < 2**63:
                    place = place_name(name, position, items.shape)
                    raise too_large(f"{op}: {place} is {item}; it must fit in int64")
            return items.astype(INT64)
    elif not isinstance(value, np.ndarray):  # A column of integers with a null converts to floats.
        refuse_nulls(op, ids, partial(place_name, name, shape=ids.shape))
    raise TypeError(f"{op}: {name} has dtype {ids.dtype}; it must have an integer dtype")


def is_null(value):
    """Whether `value` is None, NaN or pandas.NA."""
    if isinstance(value, float):
        return value != value
    return value is None or value is getattr(sys.modules.get("pandas"), "NA", None)


def refuse_nulls(op, ids, place):
    """Raise at the first null, which `place` names from its position in C order."""
    if ids.dtype.kind in "fO":
        nulls = np.isnan(ids) if ids.dtype.kind == "f" else [is_null(id) for id in ids.flat]
        if np.any(nulls):
            raise ValueError(f"{op}: {place(np.argmax(nulls))} is null; it must be an integer")


def require_rows(op, shape):
    if not shape:
        raise ValueError(f"{op}: weight has shape (); it must have an axis of rows")


def require_table(op, shape):
    if len(shape) != 2:
        raise ValueError(f"{op}: weight has shape {shape}; it must be 2-D, (rows, width)")


def padding_row(op, padding_idx, rows):
    """The row that `padding_idx` names. A negative one counts from the end."""
    if padding_idx is None:
        return None
    row = as_integer(op, "padding_idx", padding_idx)
    if not -rows <= row < rows:
        raise ValueError(f"{op}: padding_idx is {row}, outside the valid range [{-rows}, {rows})")
    return row + rows if row < 0 else row


def skipped_id(op, name, value):
    """A value that is compared with each id as it stands."""
    if value is None:
        return None
    number = as_integer(op, name, value)
    if not -(2**63) <= number < 2**63:
        raise ValueError(f"{op}: {name} is {number}; it must fit in int64")
    return number


def place_name(name, position, shape):
    """Such as "ids[1, 2]", for a position in C order."""
    return f"{name}[{', '.join(map(str, np.unravel_index(position, shape))) or '()'}]"


def bad_id_error(op, place, value, bound):
    return IndexError(f"{op}: {place} is {value}, outside the valid range [0, {bound})")


def check_ids(op, name, ids, bound, padding=None):
    position = first_bad_id(ids, bound, padding)
    if position >= 0:
        raise bad_id_error(op, place_name(name, position, ids.shape), ids.flat[position], bound)


def report_bad_id(op, name, ids, bound, padding=None):
    """Raise for a kernel that met a bad id. Its threads cannot tell which is the first."""
    check_ids(op, name, ids, bound, padding)
    raise IndexError(f"{op}: {name} changed during the call, and left the range [0, {bound})")
