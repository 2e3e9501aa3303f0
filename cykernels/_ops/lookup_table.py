"""Lookups with the conventions of exported Paddle and Paddle-Lite models."""

from typing import Any, SupportsIndex, overload

from numpy.typing import ArrayLike

from .._cuda.arrays import DeviceArray
from .arguments import Array, as_operand, as_operand_beside, native_float
from .embedding import as_table, look_up
from .ids import not_integers, skipped_id, whole_numbers
from .lod import LoDTensor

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
    table = as_table(op, weight, as_operand)
    padding = skipped_id(op, "padding_idx", padding_idx)
    if padding == -1:
        padding = None
    given = ids.data if isinstance(ids, LoDTensor) else ids
    numbers = as_operand_beside(op, "ids", given, table)
    shape = numbers.shape
    if replaces_last:
        if shape[-1:] != (1,):
            raise ValueError(f"{op}: ids has shape {shape}; its last dimension must be 1")
        shape = shape[:-1]
    if numbers.dtype.kind not in "iu":
        if native_float(numbers.dtype) is None:
            raise not_integers(op, "ids", numbers.dtype)
        if type(numbers) is not DeviceArray:  # The GPU's kernel reads float ids as they are.
            numbers = whole_numbers(op, numbers, table.shape[0], padding)
    rows = look_up(op, numbers, table, padding, shape, out)
    return LoDTensor(rows, ids.lod) if isinstance(ids, LoDTensor) else rows
