"""Copies of an array broadcast to a larger shape."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, SupportsIndex

from numpy.typing import ArrayLike

from .._inputs.arguments import Array
from .._kernels import expand as kernel

Shape = SupportsIndex | Iterable[SupportsIndex]


def expand(x: ArrayLike, shape: Shape, *, out: Array | None = None) -> Array:
    """Copy `x`, broadcast to `shape`.

    If `x` is a PyTorch tensor on a GPU, the call runs there and returns a tensor.

    Parameters
    ----------
    x : array_like
        Of any fixed-size dtype. Its dimensions of 1 stretch, and leading ones are added.
    shape : sequence of int
        The result's shape. -1 keeps a dimension that `x` has.
    out : ndarray, optional
        Where to put the result.

    Returns
    -------
    ndarray
        A writable copy, unlike `numpy.broadcast_to`'s view.

    Examples
    --------
    >>> ck.expand([[1], [2]], (-1, 3))
    array([[1, 1, 1],
           [2, 2, 2]])
    """
    return kernel.expand(x, shape, out)


def expand_as(x: ArrayLike, y: Any, *, out: Array | None = None) -> Array:
    """Copy `x`, broadcast to the shape of `y`, of which nothing else is read.

    Examples
    --------
    >>> ck.expand_as([1, 2], np.empty((2, 2)))
    array([[1, 2],
           [1, 2]])
    """
    return kernel.expand_as(x, y, out)


def expand_as_v2(x: ArrayLike, target_shape: Shape, *, out: Array | None = None) -> Array:
    """`expand` under the stricter rules of Paddle's exported operator.

    `x` has rank 1 or more, `target_shape` has rank 6 or less, and all its sizes are positive.

    Examples
    --------
    >>> ck.expand_as_v2([7], [2, 2])
    array([[7, 7],
           [7, 7]])
    """
    return kernel.expand_as_v2(x, target_shape, out)
