"""Layer normalisation and RMS normalisation."""

from __future__ import annotations

from numpy.typing import ArrayLike

from .._inputs.arguments import Array
from .._kernels import normalization as kernel


def layer_norm(
    x: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    eps: float = 1e-5,
    out: Array | None = None,
) -> Array:
    """``(x - mean(x)) / sqrt(var(x) + eps) * weight + bias``, along the last axis.

    The variance is the biased one. It stays accurate under a large common offset, and no finite
    row overflows. A constant row normalises to zeros.

    Parameters
    ----------
    x : array_like, shape (..., D)
        Integers and bools count as float64.
    weight, bias : array_like, shape (D,), optional
        They may have other dtypes than `x`.
    eps : float, default 1e-5
        Finite, and at least 0.
    out : ndarray, optional
        Where to put the result. It may be `x`.

    Returns
    -------
    ndarray
        It has the shape and dtype of `x`.

    Examples
    --------
    >>> ck.layer_norm(np.float32([1e6, 1e6 + 1]), eps=0)
    array([-1.,  1.], dtype=float32)
    """
    return kernel.normalize("layer_norm", x, weight, bias, eps, out)


def rms_norm(
    x: ArrayLike, weight: ArrayLike | None = None, *, eps: float = 1e-6, out: Array | None = None
) -> Array:
    """``x / sqrt(mean(x**2) + eps) * weight``, along the last axis.

    No finite row overflows, and a row of zeros stays zeros.

    Parameters
    ----------
    x : array_like, shape (..., D)
        Integers and bools count as float64.
    weight : array_like, shape (D,), optional
        It may have another dtype than `x`.
    eps : float, default 1e-6
        Finite, and at least 0.
    out : ndarray, optional
        Where to put the result. It may be `x`.

    Returns
    -------
    ndarray
        It has the shape and dtype of `x`.

    Examples
    --------
    >>> ck.rms_norm(np.float16([300, -300]), weight=[1, 2])
    array([ 1., -2.], dtype=float16)
    """
    return kernel.normalize("rms_norm", x, weight, None, eps, out)
