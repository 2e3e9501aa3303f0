"""The cross-entropy loss of a linear layer, with the gradients of the layer's inputs."""

from __future__ import annotations

from typing import NamedTuple, SupportsIndex

from numpy.typing import ArrayLike

from .._inputs.arguments import Array
from .._kernels import linear_cross_entropy_and_grad as kernel
from .quantize import QuantizedTable


class LossAndGrads(NamedTuple):
    """What `linear_cross_entropy_and_grad` gives. Each gradient has its argument's shape."""

    loss: Array
    x_grad: Array
    weight_grad: Array
    bias_grad: Array | None


def linear_cross_entropy_and_grad(
    x: ArrayLike,
    linear_weight: ArrayLike | QuantizedTable,
    labels: ArrayLike,
    *,
    grad: ArrayLike = 1.0,
    linear_bias: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    ignore_index: SupportsIndex = -100,
    label_smoothing: float = 0.0,
    reduction: str = "mean",
) -> LossAndGrads:
    """`linear_cross_entropy`, and its gradients with respect to `x`, the table and the bias.

    It holds at most 64 MiB of logits at a time, or one row of them if that is more.

    Parameters
    ----------
    grad : array_like, default 1.0
        The gradient of the loss: a number, or with ``reduction="none"`` an array that
        broadcasts to the loss. The other parameters are those of `linear_cross_entropy`.

    Returns
    -------
    LossAndGrads
        ``(loss, x_grad, weight_grad, bias_grad)``, all in the dtype that `linear` gives.
        ``x_grad`` is exactly 0 in ignored rows, and ``bias_grad`` is None without a bias.

    Examples
    --------
    >>> result = ck.linear_cross_entropy_and_grad([[1.0, 1.0]], np.eye(2), [1])
    >>> result.x_grad
    array([[ 0.5, -0.5]])
    >>> result.weight_grad
    array([[ 0.5,  0.5],
           [-0.5, -0.5]])
    """
    options = weight, ignore_index, label_smoothing, reduction
    results = kernel.linear_cross_entropy_and_grad(
        x, linear_weight, labels, grad, linear_bias, options
    )
    return LossAndGrads(*results)
