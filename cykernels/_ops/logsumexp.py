"""The logarithm of a sum of exponentials."""

from __future__ import annotations

from numpy.typing import ArrayLike

from .._inputs.arguments import Array, Axes
from .._kernels import logsumexp as kernel


def logsumexp(
    x: ArrayLike, axis: Axes = None, *, keepdims: bool = False, out: Array | None = None
) -> Array:
    """``log(sum(exp(x)))`` along axes, without overflow and without an array the size of `x`.

    Parameters
    ----------
    x : array_like
        As for `softmax`.
    axis : int, tuple of int or None, default None
        The axes to sum over. None means all.
    keepdims : bool, default False
        Keep those axes, with size 1.
    out : ndarray, optional
        Where to put the result.

    Returns
    -------
    ndarray
        An empty row, or one of nothing but -inf, gives -inf. One with +inf and no NaN gives +inf.

    Examples
    --------
    >>> ck.logsumexp([[1000.0, 1000.0]], axis=1)
    array([1000.69314718])
    """
    return kernel.logsumexp(x, axis, keepdims, out)
