"""Items picked along an axis."""

from __future__ import annotations

from typing import SupportsIndex

from numpy.typing import ArrayLike

from .._inputs.arguments import Array
from .._kernels import index_sample as kernel


def index_sample(
    x: ArrayLike, index: ArrayLike, axis: SupportsIndex = -1, *, out: Array | None = None
) -> Array:
    """Pick items along an axis: ``out[b, j] = x[b, index[b, j]]``.

    If `x` is a PyTorch tensor on a GPU, the call runs there and returns a tensor.

    Parameters
    ----------
    x : array_like
        The items, of any fixed-size dtype.
    index : array_like of int
        Positions along `axis`. It has the rank of `x`, and the other dimensions broadcast.
    axis : int, default -1
        The axis to pick along.
    out : ndarray, optional
        Where to put the result.

    Returns
    -------
    ndarray
        The shape of `index` after broadcasting, and the dtype of `x`.

    Raises
    ------
    IndexError
        If a position is outside ``[0, x.shape[axis])``.

    Examples
    --------
    >>> ck.index_sample([[10, 20, 30], [40, 50, 60]], [[2], [0]])
    array([[30],
           [40]])
    """
    return kernel.index_sample(x, index, axis, out)
