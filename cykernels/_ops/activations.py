"""GELU and SiLU."""

from __future__ import annotations

from typing import Literal

from numpy.typing import ArrayLike

from .._inputs.arguments import Array
from .._kernels import activations as kernel


def gelu(
    x: ArrayLike, *, approximate: Literal["none", "tanh"] = "none", out: Array | None = None
) -> Array:
    """``x * Phi(x)``, where ``Phi`` is the standard normal distribution's cumulative function.

    Parameters
    ----------
    x : array_like
        Integers and bools count as float64.
    approximate : {"none", "tanh"}, default "none"
        With "tanh", ``Phi(x)`` is ``(1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2``, as in
        GPT-2. Choose the one that the model was trained with.
    out : ndarray, optional
        Where to put the result. It may be `x`.

    Returns
    -------
    ndarray
        It keeps its relative accuracy in the negative tail, and is 0 at -inf.

    Examples
    --------
    >>> ck.gelu([-10.0, 0.0, 1.0])
    array([-7.61985302e-23,  0.00000000e+00,  8.41344746e-01])
    """
    return kernel.gelu(x, approximate, out)


def silu(x: ArrayLike, *, out: Array | None = None) -> Array:
    """``x / (1 + exp(-x))``, which is also called swish.

    Parameters
    ----------
    x : array_like
        Integers and bools count as float64.
    out : ndarray, optional
        Where to put the result. It may be `x`.

    Returns
    -------
    ndarray
        It keeps its relative accuracy in the negative tail, and is 0 at -inf.

    Examples
    --------
    >>> ck.silu([-1.0, 0.0, 1.0])
    array([-0.26894142,  0.        ,  0.73105858])
    """
    return kernel.silu(x, out)
