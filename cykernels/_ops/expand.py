"""Copies of an array broadcast to a larger shape, and their gradient."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, SupportsIndex

from numpy.typing import ArrayLike

from .._kernels.expand_grad import expand_grad as sum_kernel
from .arguments import (
    FLOAT64,
    Array,
    as_array,
    computed_dtype,
    require_broadcast,
)
from .axes import reduce_axes
from .results import deliver, result_for
from .stretch import as_sizes, expanded_shape, stretch, stretched_axes

Shape = SupportsIndex | Iterable[SupportsIndex]


def expand(x: ArrayLike, shape: Shape, *, out: Array | None = None) -> Array:
    """Copy `x`, broadcast to `shape`.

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
    x = as_array("expand", "x", x)
    return stretch("expand", x, expanded_shape(shape, x), out)


def expand_as(x: ArrayLike, y: Any, *, out: Array | None = None) -> Array:
    """Copy `x`, broadcast to the shape of `y`, of which nothing else is read.

    Examples
    --------
    >>> ck.expand_as([1, 2], np.empty((2, 2)))
    array([[1, 2],
           [1, 2]])
    """
    op = "expand_as"
    shape = y.shape if hasattr(y, "shape") else as_array(op, "y", y).shape
    return stretch(op, as_array(op, "x", x), as_sizes(op, "y.shape", shape, 0), out)


def expand_as_v2(x: ArrayLike, target_shape: Shape, *, out: Array | None = None) -> Array:
    """`expand` under the stricter rules of Paddle's exported operator.

    `x` has rank 1 or more, `target_shape` has rank 6 or less, and all its sizes are positive.

    Examples
    --------
    >>> ck.expand_as_v2([7], [2, 2])
    array([[7, 7],
           [7, 7]])
    """
    op = "expand_as_v2"
    x, target = as_array(op, "x", x), as_sizes(op, "target_shape", target_shape, 1)
    if not x.ndim:
        raise ValueError(f"{op}: x has rank 0; it must have rank 1 or more")
    if len(target) > 6:
        raise ValueError(f"{op}: target_shape has rank {len(target)}; it must have rank 6 or less")
    return stretch(op, x, target, out)


def expand_grad(grad: ArrayLike, shape: Shape, *, out: Array | None = None) -> Array:
    """The gradient of `expand`: `grad` summed over the stretched dimensions.

    Parameters
    ----------
    grad : array_like
        The gradient of the result.
    shape : sequence of int
        ``x.shape``.
    out : ndarray, optional
        Where to put the result.

    Returns
    -------
    ndarray
        Of that shape, and the dtype of `grad`.

    Examples
    --------
    >>> ck.expand_grad(np.ones((2, 3)), (2, 1))
    array([[3.],
           [3.]])
    """
    op = "expand_grad"
    grad, sizes = as_array(op, "grad", grad), as_sizes(op, "shape", shape, 0)
    dtype = computed_dtype(op, "grad", grad.dtype)
    require_broadcast(op, "x", sizes, grad.shape)
    result = result_for(op, out, sizes, dtype, grad)
    if grad.size:
        padded, axes = stretched_axes(sizes, grad.ndim)
        reduce_axes(sum_kernel, grad, axes, dtype is FLOAT64, result.reshape(padded))
    else:
        result.fill(0)
    return deliver(result, out)
