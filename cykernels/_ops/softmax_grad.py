"""The gradients of softmax and of its logarithm."""

from __future__ import annotations

from numpy.typing import ArrayLike

from .._inputs.arguments import Array, Axes
from .._kernels import softmax_grad as kernel


def softmax_grad(
    grad: ArrayLike, y: ArrayLike, axis: Axes = -1, *, scale: float = 1.0, out: Array | None = None
) -> Array:
    """The gradient of `softmax`: ``scale * y * (grad - sum(grad * y))``.

    Parameters
    ----------
    grad : array_like
        The gradient of the result. It is ignored where `y` is 0.
    y : array_like
        The forward result, of the same shape.
    axis, scale
        As in the forward call. ``clip`` is not differentiated.
    out : ndarray, optional
        Where to put the result. It may be `grad` or `y`.

    Returns
    -------
    ndarray
        In the dtype of `grad`.

    Examples
    --------
    >>> ck.softmax_grad([1.0, 0.0], [0.5, 0.5])
    array([ 0.25, -0.25])
    """
    return kernel.softmax_grad("softmax_grad", grad, y, axis, scale, out)


def log_softmax_grad(
    grad: ArrayLike, y: ArrayLike, axis: Axes = -1, *, scale: float = 1.0, out: Array | None = None
) -> Array:
    """The gradient of `log_softmax`: ``scale * (grad - exp(y) * sum(grad))``.

    The parameters are those of `softmax_grad`. Where `y` is -inf, `grad` is ignored and the
    result is 0.

    Examples
    --------
    >>> ck.log_softmax_grad([1.0, 0.0], np.log([0.5, 0.5]))
    array([ 0.5, -0.5])
    """
    return kernel.softmax_grad("log_softmax_grad", grad, y, axis, scale, out)
