"""The gradient of items picked along an axis."""

from __future__ import annotations

from typing import SupportsIndex

from numpy.typing import ArrayLike

from .._inputs.arguments import Array
from .._kernels import index_sample_grad as kernel


def index_sample_grad(
    grad: ArrayLike,
    index: ArrayLike,
    size: SupportsIndex,
    axis: SupportsIndex = -1,
    *,
    out: Array | None = None,
) -> Array:
    """The gradient of `index_sample` with respect to ``x``. Repeated picks add up.

    Parameters
    ----------
    grad : array_like
        The gradient of the result.
    index : array_like of int
        As in the forward call.
    size : int
        ``x.shape[axis]``.
    axis : int, default -1
        As in the forward call.
    out : ndarray, optional
        Where to put the result.

    Returns
    -------
    ndarray
        The shape of `grad` with `size` along `axis`, and its dtype. If ``x`` was broadcast,
        `expand_grad` sums this to its shape.

    Examples
    --------
    >>> ck.index_sample_grad([[1.0, 2.0]], [[2, 2]], 3)
    array([[0., 0., 3.]])
    """
    return kernel.index_sample_grad(grad, index, size, axis, out)
