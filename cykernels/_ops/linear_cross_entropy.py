"""The cross-entropy loss of a linear layer, without its logits."""

from __future__ import annotations

from typing import SupportsIndex

from numpy.typing import ArrayLike

from .._inputs.arguments import Array
from .._kernels import linear_cross_entropy as kernel
from .quantize import QuantizedTable


def linear_cross_entropy(
    x: ArrayLike,
    linear_weight: ArrayLike | QuantizedTable,
    labels: ArrayLike,
    *,
    linear_bias: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    ignore_index: SupportsIndex = -100,
    label_smoothing: float = 0.0,
    reduction: str = "mean",
) -> Array:
    """``cross_entropy(linear(x, linear_weight, linear_bias), labels)``, without the logits.

    Parameters
    ----------
    x, linear_weight, linear_bias
        As `linear`'s ``x``, ``weight`` and ``bias``. Each row of the table is a class.
    labels : array_like of int
        Class numbers, with the shape of `x` without its last axis.
    weight, ignore_index, label_smoothing, reduction
        As for `cross_entropy`.

    Returns
    -------
    ndarray
        0-d, or with ``reduction="none"`` the shape of `labels`, in the dtype that `linear` gives.

    Examples
    --------
    >>> ck.linear_cross_entropy([[1.0, 1.0]], [[1.0, 0.0], [0.0, 1.0]], [1])
    array(0.69314718)
    """
    options = weight, ignore_index, label_smoothing, reduction
    return kernel.linear_cross_entropy(x, linear_weight, labels, linear_bias, options)
