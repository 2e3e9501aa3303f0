"""Lookups with the conventions of exported Paddle and Paddle-Lite models."""

from __future__ import annotations

from typing import Any, SupportsIndex, overload

import numpy as np
from numpy.typing import ArrayLike

from .arguments import FLOAT64, INT64, Array, as_array, native_float
from .ids import as_ids, bad_id_error, place_name, skipped_id
from .lod import LoDTensor
from .look_up import as_table, look_up

Padding = SupportsIndex | None


@overload
def lookup_table(
    ids: LoDTensor, weight: ArrayLike, padding_idx: Padding = -1, *, out: Array | None = None
) -> LoDTensor: ...
@overload
def lookup_table(
    ids: ArrayLike, weight: ArrayLike, padding_idx: Padding = -1, *, out: Array | None = None
) -> Array: ...
def lookup_table(
    ids: ArrayLike | LoDTensor,
    weight: ArrayLike,
    padding_idx: Padding = -1,
    *,
    out: Array | None = None,
) -> Array | LoDTensor:
    """Look up rows for ids whose last dimension is 1, which the rows replace.

    Parameters
    ----------
    ids : array_like or LoDTensor, shape (..., 1)
        Integers, or floats that are whole numbers.
    weight : array_like, shape (V, D)
        The table, of any fixed-size dtype.
    padding_idx : int, optional
        An id whose rows come out as zeros. -1 and None mean no padding. Any other value is
        compared with each id before the bounds check, so it may lie outside the table.
    out : ndarray, optional
        Where to put the rows.

    Returns
    -------
    ndarray or LoDTensor, shape (..., D)
        A `LoDTensor` with the same ``lod`` if `ids` is one.

    Examples
    --------
    >>> ck.lookup_table([[1], [-100]], [[1, 2], [3, 4]], padding_idx=-100)
    array([[3, 4],
           [0, 0]])
    """
    return _look_up_as_paddle("lookup_table", ids, weight, padding_idx, out, replaces_last=True)


@overload
def lookup_table_v2(
    ids: LoDTensor, weight: ArrayLike, padding_idx: Padding = -1, *, out: Array | None = None
) -> LoDTensor: ...
@overload
def lookup_table_v2(
    ids: ArrayLike, weight: ArrayLike, padding_idx: Padding = -1, *, out: Array | None = None
) -> Array: ...
def lookup_table_v2(
    ids: ArrayLike | LoDTensor,
    weight: ArrayLike,
    padding_idx: Padding = -1,
    *,
    out: Array | None = None,
) -> Array | LoDTensor:
    """Like `lookup_table`, for ids of any shape. The rows add a dimension.

    Returns
    -------
    ndarray or LoDTensor, shape ``ids.shape + (D,)``

    Examples
    --------
    >>> ck.lookup_table_v2([[1], [0]], [[1, 2], [3, 4]]).shape
    (2, 1, 2)
    """
    return _look_up_as_paddle("lookup_table_v2", ids, weight, padding_idx, out, replaces_last=False)


def _look_up_as_paddle(
    op: str, ids: Any, weight: Any, padding_idx: Padding, out: Array | None, replaces_last: bool
) -> Array | LoDTensor:
    table = as_table(op, weight)
    padding = skipped_id(op, "padding_idx", padding_idx)
    if padding == -1:
        padding = None
    numbers = ids.data if isinstance(ids, LoDTensor) else as_array(op, "ids", ids)
    shape = numbers.shape
    if replaces_last:
        if shape[-1:] != (1,):
            raise ValueError(f"{op}: ids has shape {shape}; its last dimension must be 1")
        shape = shape[:-1]
    if native_float(numbers.dtype) is not None:
        numbers = _whole_numbers(op, numbers, table.shape[0], padding)
    rows = look_up(op, as_ids(op, "ids", numbers), table, padding, shape, out)
    return LoDTensor(rows, ids.lod) if isinstance(ids, LoDTensor) else rows


def _whole_numbers(op: str, ids: Array, bound: int, padding: int | None) -> Array:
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
