"""Tables of 8 or 4 bits a value."""

from __future__ import annotations

from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from .._kernels import quantize as kernel
from .arguments import FLOAT32, SLICE_SIZE, Array, as_array, as_integer, computed_dtype
from .ids import require_table
from .pooling import pool
from .results import result_for
from .views import choose_types, matrix_view

_TRAILER_BYTES = {8: 8, 4: 4}  # A row's scale and bias, by bits.


class QuantizedTable:
    """A table that stores each row as small codes, a scale and a bias.

    A value is ``code * scale + bias``. `embedding` and `embedding_bag` take one as ``weight``.
    It has a length, and ``table[a:b]`` is a `QuantizedTable` on the same bytes.

    Parameters
    ----------
    data : array_like of uint8, 2-D
        The rows, as `quantize` or PyTorch's ``embedding_bag_byte_prepack`` and
        ``embedding_bag_4bit_prepack`` make them. With 8 bits: D codes, a float32 scale and a
        float32 bias. With 4 bits: D / 2 bytes (low nibble first), a float16 scale and a float16
        bias. An array is not copied, so it may be a memory map.
    bits : {8, 4}
        The size of a code.

    Examples
    --------
    >>> stored = ck.quantize([[0.0, 1.0, 2.0, 15.0]], bits=4).data
    >>> ck.QuantizedTable(stored, bits=4).dequantize()
    array([[ 0.,  1.,  2., 15.]], dtype=float32)
    """

    __slots__ = ("_bits", "_data")

    def __init__(self, data: ArrayLike, bits: SupportsIndex) -> None:
        op = "QuantizedTable"
        self._data, self._bits = as_array(op, "data", data), _as_bits(op, bits)
        if self._data.dtype != np.uint8:
            raise TypeError(f"{op}: data has dtype {self._data.dtype}; it must have dtype uint8")
        if self._data.ndim != 2 or self._data.shape[1] < _TRAILER_BYTES[self._bits]:
            raise ValueError(
                f"{op}: data has shape {self._data.shape}; it must be 2-D, with rows that end in "
                f"{_TRAILER_BYTES[self._bits]} bytes of scale and bias"
            )

    @property
    def data(self) -> Array:
        """The stored rows. `numpy.save` keeps them."""
        return self._data

    @property
    def bits(self) -> int:
        """8 or 4."""
        return self._bits

    @property
    def shape(self) -> tuple[int, int]:
        """(V, D) of the table that this stands for."""
        rows, row_bytes = self._data.shape
        return rows, (row_bytes - _TRAILER_BYTES[self._bits]) * 8 // self._bits

    def dequantize(self) -> Array:
        """The whole table in float32."""
        table = result_for("dequantize", None, self.shape, FLOAT32)
        if table.size:
            pool(self._data, np.arange(len(table)), table, bits=self._bits)
        return table

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, rows: slice) -> QuantizedTable:
        if not isinstance(rows, slice):
            raise TypeError(
                f"QuantizedTable: the index is {rows!r}; it must be a slice of the rows. "
                "embedding() looks up rows by id, and dequantize() gives them all"
            )
        return QuantizedTable(self._data[rows], self._bits)

    def __reduce__(self) -> tuple[type, tuple[Array, int]]:
        return type(self), (self._data, self._bits)

    def __repr__(self) -> str:
        return f"QuantizedTable(shape={self.shape}, bits={self._bits})"


def quantize(weight: ArrayLike, bits: SupportsIndex = 8) -> QuantizedTable:
    """Store a table in 8 or 4 bits a value, with a scale and a bias for each row.

    Parameters
    ----------
    weight : array_like, shape (V, D)
        The table. It is rounded to float32 first.
    bits : {8, 4}
        4 needs an even D.

    Returns
    -------
    QuantizedTable

    Raises
    ------
    ValueError
        If a row holds NaN or infinity, or its scale or bias overflows.

    Examples
    --------
    >>> ck.quantize(np.zeros((1000, 64))).data.shape
    (1000, 72)
    """
    op = "quantize"
    table, bits = as_array(op, "weight", weight), _as_bits(op, bits)
    computed_dtype(op, "weight", table.dtype)
    require_table(op, table.shape)
    rows, width = table.shape
    if bits == 4 and width % 2:
        raise ValueError(f"{op}: weight has width {width}; with bits=4 it must be even")
    shape = rows, width * bits // 8 + _TRAILER_BYTES[bits]
    data = result_for(op, None, shape, np.dtype(np.uint8))
    if not table.size:
        data.fill(0)
        return QuantizedTable(data, bits)
    step = max(1, SLICE_SIZE // width)
    for start in range(0, rows, step):
        values, packed = matrix_view(table[start : start + step]), data[start : start + step]
        refused = np.empty(len(packed), np.uint8)
        choose_types(False, values)
        kernel.quantize[values.ctype](values, bits, packed, refused)
        if refused.any():
            raise ValueError(
                f"{op}: row {start + refused.argmax()} of weight cannot be stored in {bits} bits; "
                f"its values must be finite, and its scale and bias must fit in float{4 * bits}"
            )
    return QuantizedTable(data, bits)


def _as_bits(op: str, value: Any) -> int:
    bits = as_integer(op, "bits", value)
    if bits not in _TRAILER_BYTES:
        raise ValueError(f"{op}: bits is {bits}; it must be 8 or 4")
    return bits
