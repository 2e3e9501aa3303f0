"""Softmax and its logarithm."""

from __future__ import annotations

from numpy.typing import ArrayLike, DTypeLike

from .._inputs.arguments import Array, Axes
from .._kernels import softmax as kernel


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

    If `x` is a PyTorch tensor on a GPU, the call runs there and returns a tensor.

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
    return kernel.softmax("softmax", x, axis, scale, mask, causal, clip, dtype, out)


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
    return kernel.softmax("log_softmax", x, axis, scale, mask, causal, clip, dtype, out)
