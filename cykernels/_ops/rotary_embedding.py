"""Rotary position embedding (RoPE)."""

from __future__ import annotations

from numpy.typing import ArrayLike

from .._inputs.arguments import Array
from .._kernels import rotary_embedding as kernel


def rotary_embedding(
    x: ArrayLike,
    positions: ArrayLike,
    *,
    base: float = 10000.0,
    frequencies: ArrayLike | None = None,
    interleaved: bool = False,
    out: Array | None = None,
) -> Array:
    """Turn pair ``j`` of each vector by the angle ``position * frequencies[j]``.

    A pair ``(a, b)`` becomes ``(a * cos - b * sin, b * cos + a * sin)``. The angle is worked out in
    float64, whatever the dtype of `x`.

    Parameters
    ----------
    x : array_like, shape (..., D)
        Queries or keys. Integers and bools count as float64.
    positions : array_like of int
        Broadcasts to ``x.shape[:-1]``. For T tokens, that is shape (T,) if `x` has the shape
        (heads, T, D), and (T, 1) if it has the shape (T, heads, D).
    base : float, default 10000.0
        The default frequencies are ``base ** (-2 * j / D)``, and need an even D.
    frequencies : array_like, shape (R,), optional
        Replaces the default ones. The columns from ``2 * R`` on are copied.
    interleaved : bool, default False
        Pair ``j`` is the columns ``j`` and ``j + R``, as in Hugging Face's models. If true, it is
        the columns ``2 * j`` and ``2 * j + 1``, as in a Llama's GGUF file.
    out : ndarray, optional
        Where to put the result. It may be `x`.

    Returns
    -------
    ndarray
        It has the shape and dtype of `x`.

    Examples
    --------
    >>> ck.rotary_embedding([[1, 0, 7], [1, 0, 7]], [0, 1], frequencies=[np.pi / 6])
    array([[1.       , 0.       , 7.       ],
           [0.8660254, 0.5      , 7.       ]])
    """
    return kernel.rotary_embedding(x, positions, base, frequencies, interleaved, out)
