"""Softmax, its logarithmic relatives, and their gradients."""

from __future__ import annotations

import math

from numpy.typing import ArrayLike, DTypeLike

from .._kernels import logsumexp as logsumexp_kernel
from .arguments import (
    FLOAT64,
    Array,
    Axes,
    as_array,
    as_flag,
    axis_bits,
    computed_dtype,
)
from .axes import reduce_axes
from .normalize import differentiate, normalize
from .results import deliver, result_for


def softmax(
    x: ArrayLike,
    axis: Axes = -1,
    *,
    scale: float = 1.0,
    mask: ArrayLike | None = None,
    causal: bool = False,
    clip: float | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """Turn logits into probabilities: ``exp(z) / sum(exp(z))`` along an axis.

    ``z`` is `x` after `clip`, `scale`, `mask` and `causal`, in that order.

    Parameters
    ----------
    x : array_like
        Logits: float16, bfloat16, float32 or float64. Integers and bools count as float64.
    axis : int, tuple of int or None, default -1
        The axes whose probabilities sum to 1. None means all.
    scale : float, default 1.0
        A finite, positive factor: 1 / temperature.
    mask : array_like, optional
        Broadcasts to `x`. A bool mask keeps where it is true, and a float mask is added.
    causal : bool, default False
        On shape (..., Q, K), query ``i`` sees keys up to ``i + K - Q``. Needs the last axis.
    clip : float, optional
        First clamp `x` to ``[-clip, clip]``.
    dtype : dtype, optional
        The dtype of the result. The arithmetic is at least as precise, and at least float32.
    out : ndarray, optional
        Where to put the result. It may be `x`.

    Returns
    -------
    ndarray
        A row with NaN or +inf is all NaN. So is a row of nothing but -inf, unless `mask` or
        `causal` is given: then it is zeros.

    Examples
    --------
    >>> ck.softmax([[0.0, 0.0], [0.0, 0.0]], causal=True)
    array([[1. , 0. ],
           [0.5, 0.5]])
    """
    return normalize("softmax", False, x, axis, scale, mask, causal, clip, dtype, out)


def log_softmax(
    x: ArrayLike,
    axis: Axes = -1,
    *,
    scale: float = 1.0,
    mask: ArrayLike | None = None,
    causal: bool = False,
    clip: float | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """The logarithm of `softmax`, with the same parameters. Dropped places are -inf.

    It is more accurate than ``log(softmax(x))``, both for probabilities close to 1 and for those so
    small that they would round to 0.

    Examples
    --------
    >>> ck.log_softmax([0.0, -40.0])
    array([-4.24835426e-18, -4.00000000e+01])
    """
    return normalize("log_softmax", True, x, axis, scale, mask, causal, clip, dtype, out)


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
    op = "logsumexp"
    x = as_array(op, "x", x)
    dtype, axes = computed_dtype(op, "x", x.dtype), axis_bits(op, axis, x.ndim)
    keepdims = as_flag(op, "keepdims", keepdims)
    shape = tuple(
        1 if axes >> each & 1 else size
        for each, size in enumerate(x.shape)
        if keepdims or not axes >> each & 1
    )
    result = result_for(op, out, shape, dtype, x)
    if x.size:
        reduce_axes(logsumexp_kernel.logsumexp, x, axes, dtype is FLOAT64, result)
    else:
        result.fill(-math.inf)
    return deliver(result, out)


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
    return differentiate("softmax_grad", False, grad, y, axis, scale, out)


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
    return differentiate("log_softmax_grad", True, grad, y, axis, scale, out)
