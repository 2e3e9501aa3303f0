"""The gradient of a broadcast."""

from __future__ import annotations

from collections.abc import Iterable
from typing import SupportsIndex

from numpy.typing import ArrayLike

from .._inputs.arguments import Array
from .._kernels import expand_grad as kernel


def expand_grad(
    grad: ArrayLike, shape: SupportsIndex | Iterable[SupportsIndex], *, out: Array | None = None
) -> Array:
    """The gradient of `expand`: `grad` summed over the stretched dimensions.

    Parameters
    ----------
    grad : array_like
        The gradient of the result.
    shape : sequence of int
        ``x.shape``.
    out : ndarray, optional
        Where to put the result.

    Returns
    -------
    ndarray
        Of that shape, and the dtype of `grad`.

    Examples
    --------
    >>> ck.expand_grad(np.ones((2, 3)), (2, 1))
    array([[3.],
           [3.]])
    """
    return kernel.expand_grad(grad, shape, out)
