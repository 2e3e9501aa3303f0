"""Tables of 8 or 4 bits a value."""

from __future__ import annotations

from typing import Any, SupportsIndex

from numpy.typing import ArrayLike

from .._inputs.arguments import Array, as_array, as_integer
from .._inputs.tables import QuantizedRows, require_quantized, table_shape
from .._kernels import quantize as kernel

_FORMAT_BY_BITS = {8: "rowwise8", 4: "rowwise4"}


class QuantizedTable(QuantizedRows):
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

    __slots__ = ("_bits",)

    def __init__(self, data: ArrayLike, bits: SupportsIndex) -> None:
        op = "QuantizedTable"
        array, self._bits = as_array(op, "data", data), _as_bits(op, bits)
        self._format = _FORMAT_BY_BITS[self._bits]
        self._data = require_quantized(op, array, self._format)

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
        return table_shape("QuantizedTable", self)

    def dequantize(self) -> Array:
        """The whole table in float32."""
        return kernel.dequantize(self)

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
    bits = _as_bits("quantize", bits)
    return QuantizedTable(kernel.quantize(weight, _FORMAT_BY_BITS[bits]), bits)


def _as_bits(op: str, value: Any) -> int:
    bits = as_integer(op, "bits", value)
    if bits not in _FORMAT_BY_BITS:
        raise ValueError(f"{op}: bits is {bits}; it must be 8 or 4")
    return bits
