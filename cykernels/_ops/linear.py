"""The product of queries with a table."""

from __future__ import annotations

from numpy.typing import ArrayLike

from .._inputs.arguments import Array
from .._kernels import linear as kernel
from .quantize import QuantizedTable


def linear(
    x: ArrayLike,
    weight: ArrayLike | QuantizedTable,
    bias: ArrayLike | None = None,
    *,
    ids: ArrayLike | None = None,
    x_bits: int = 16,
    out: Array | None = None,
) -> Array:
    """``x @ weight.T + bias``, with the table read as it is stored.

    Parameters
    ----------
    x : array_like, shape (..., D)
        It is converted to the result's dtype.
    weight : array_like or QuantizedTable, shape (V, D)
        The table. An array or a quantised table is read as it is stored.
    bias : array_like, shape (V,), optional
    ids : array_like of int, shape (..., N), optional
        Scores each `x` against only these rows, each in [0, V). A flat list serves every `x`.
    x_bits : {16, 8}, default 16
        Against a table in one of GGUF's block formats, and no other, `x` may be rounded to integers
        of so many bits. That moves a value by up to 1/65534, or with 8 bits 1/254, of the largest
        among its 32. Whether it happens depends on the CPU, the other queries and `ids`.
    out : ndarray, optional
        Where to put the result.

    Returns
    -------
    ndarray, shape (..., V), or (..., N) with `ids`
        float64 for a table of float64 or integers, and float32 for any other.

    Examples
    --------
    >>> ck.linear([1, 2], np.float16([[1, 0], [0, 1], [1, 1]]), bias=[0, 0, 10])
    array([ 1.,  2., 13.], dtype=float32)
    >>> ck.linear([[1, 2], [3, 4]], [[1, 0], [0, 1], [1, 1]], ids=[[2, 0], [1, 1]])
    array([[3., 1.],
           [4., 4.]])
    """
    return kernel.linear(x, weight, bias, ids, x_bits, out)
