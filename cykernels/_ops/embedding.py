"""Rows of a table by id."""

from typing import Any, SupportsIndex

from numpy.typing import ArrayLike

from .._kernels import embedding as kernel
from .arguments import FLOAT32, Array, as_array, movable
from .id_arrays import flat_ids
from .ids import as_ids, check_ids, padding_row, report_bad_id, require_table
from .pooling import pool
from .quantize import QuantizedTable
from .results import deliver, result_for
from .views import lookup_views


def embedding(
    ids: ArrayLike,
    weight: ArrayLike | QuantizedTable,
    padding_idx: SupportsIndex | None = None,
    *,
    out: Array | None = None,
) -> Array:
    """Look up a row of a table for each id.

    Parameters
    ----------
    ids : array_like of int
        Row numbers in ``[0, V)``, of any shape.
    weight : array_like or QuantizedTable, shape (V, D)
        The table, of any fixed-size dtype. It is never copied, so it may be a memory map.
    padding_idx : int, optional
        An id whose rows come out as zeros. A negative one counts from the end.
    out : ndarray, optional
        Where to put the result.

    Returns
    -------
    ndarray, shape ``ids.shape + (D,)``
        The rows, in the table's dtype; float32 for a quantised table.

    Raises
    ------
    IndexError
        If an id is outside ``[0, V)``. Negative ids do not wrap.

    Examples
    --------
    >>> ck.embedding([2, 0], [[1, 2], [3, 4], [5, 6]], padding_idx=0)
    array([[5, 6],
           [0, 0]])
    """
    table = as_table("embedding", weight)
    if padding_idx is not None:
        padding_idx = padding_row("embedding", padding_idx, table.shape[0])
    ids = as_ids("embedding", "ids", ids)
    return look_up("embedding", ids, table, padding_idx, ids.shape, out)


def as_table(op: str, weight: Any) -> Array | QuantizedTable:
    if isinstance(weight, QuantizedTable):
        return weight
    table = as_array(op, "weight", weight)
    if table.ndim != 2:
        require_table(op, table.shape)
    return table


def look_up(
    op: str,
    ids: Array,
    table: Array | QuantizedTable,
    padding: int | None,
    leading_shape: tuple[int, ...],
    out: Array | None,
) -> Array:
    rows, width = table.shape
    if isinstance(table, QuantizedTable):
        data, bits, dtype = table.data, table.bits, FLOAT32
    else:
        data, bits, dtype = table, 0, movable(op, "weight", table.dtype)
    result = result_for(op, out, (*leading_shape, width), dtype, ids, data)
    filled = result.nbytes
    if result is out or not filled:
        check_ids(op, "ids", ids, rows, padding)
    if not filled:
        return deliver(result, out)
    if bits:  # A quantised row is decoded as the sum of a bag that holds it alone.
        failed = pool(data, ids, result, bits=bits, padding=padding)
    else:
        numbers, (source, target) = flat_ids(ids), lookup_views(data, result)
        failed = kernel.embedding[numbers.ctype](numbers, source, target, padding)
    if failed:
        report_bad_id(op, "ids", ids, rows, padding)
    return deliver(result, out)
