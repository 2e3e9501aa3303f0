"""The largest values along an axis."""

from __future__ import annotations

from typing import NamedTuple, SupportsIndex

from numpy.typing import ArrayLike

from .._inputs.arguments import Array
from .._kernels import top_k as kernel


# Stored pickles name this class as cykernels._ops.top_k.TopK, so that path must go on working.
class TopK(NamedTuple):
    """What `top_k` and `search` return: the best ``values``, best first, and their ``indices``."""

    values: Array
    indices: Array


def top_k(
    x: ArrayLike, k: SupportsIndex, axis: SupportsIndex = -1, *, largest: bool = True
) -> TopK:
    """The `k` largest values along an axis, largest first, and where they are.

    Ties go to the lower index, and NaN counts as largest.

    Parameters
    ----------
    x : array_like
        float16, bfloat16, float32, float64, any integer dtype, or bool.
    k : int
        From 0 to the axis's length.
    axis : int, default -1
        The axis to search.
    largest : bool, default True
        If False, the smallest values, smallest first. NaN then comes last.

    Returns
    -------
    values : ndarray
    indices : ndarray of int64
        Positions along the axis, as `index_sample` takes them.

    Examples
    --------
    >>> ck.top_k([3, 9, 1, 9], 3)
    TopK(values=array([9, 9, 3]), indices=array([1, 3, 0]))
    >>> ck.top_k([3, 9, 1, 9], 2, largest=False).indices
    array([2, 0])
    """
    return tuple.__new__(TopK, kernel.top_k(x, k, axis, largest))  # Quicker than TopK(...).
