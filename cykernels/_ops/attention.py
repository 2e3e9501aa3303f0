"""Scaled dot-product attention."""

from __future__ import annotations

from numpy.typing import ArrayLike

from .._inputs.arguments import Array
from .._kernels import attention as kernel


def attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    *,
    offsets: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    causal: bool = False,
    scale: float | None = None,
    out: Array | None = None,
) -> Array:
    """``softmax(query @ key.mT, scale=scale, mask=mask, causal=causal) @ value``, for each head.

    The scores are never stored whole. What a dropped key or its value holds has no effect, even
    if it is NaN. The axes before the heads broadcast, and a matrix is one head.

    Parameters
    ----------
    query : array_like, shape (..., H, Q, D)
        H heads of Q queries.
    key : array_like, shape (..., G, K, D)
        G must divide H. Head ``h`` uses the keys and values of head ``h // (H // G)``.
    value : array_like, shape (..., G, K, E)
        Keys and values may have other dtypes than `query`, as a float16 cache does.
    offsets : array_like of int, optional
        Where each sequence starts, if several lie end to end. A token then sees only its own
        sequence. The offsets rise from 0, and Q must equal K.
    mask : array_like, optional
        Broadcasts to (..., H, Q, K). A bool mask keeps where it is true, and a float mask is added.
    causal : bool, default False
        Query ``i`` sees keys up to ``i + K - Q``, so the last query sees them all.
    scale : float, optional
        A finite, positive factor for the scores. By default it is ``1 / sqrt(D)``.
    out : ndarray, optional
        Where to put the result. A strided one is written directly.

    Returns
    -------
    ndarray, shape (..., H, Q, E)
        It has the dtype of `query`, or float64 for integers. A query with no key left gives zeros.

    Examples
    --------
    >>> tokens, values = np.ones((3, 4)), [[2.0], [4.0], [9.0]]
    >>> ck.attention(tokens, tokens, values, causal=True)
    array([[2.],
           [3.],
           [5.]])
    >>> ck.attention(tokens, tokens, values, offsets=[0, 2])
    array([[3.],
           [3.],
           [9.]])
    """
    return kernel.attention(query, key, value, offsets, mask, causal, scale, out)
