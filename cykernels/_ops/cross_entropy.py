"""The cross-entropy loss of logits against class numbers or class probabilities."""

from __future__ import annotations

from typing import SupportsIndex

from numpy.typing import ArrayLike

from .._inputs.arguments import Array
from .._kernels import cross_entropy as kernel


def cross_entropy(
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    axis: SupportsIndex = -1,
    weight: ArrayLike | None = None,
    ignore_index: SupportsIndex = -100,
    label_smoothing: float = 0.0,
    reduction: str = "mean",
) -> Array:
    """The negative log-probability of each label, without an array the size of `logits`.

    The options mean what they do in PyTorch, but the classes lie on the last axis by default.

    Parameters
    ----------
    logits : array_like
        As for `softmax`.
    labels : array_like
        Integer class numbers, with the shape of `logits` without `axis`. Or float class
        probabilities, with the shape of `logits`. A class of probability 0 adds exactly 0.
    axis : int, default -1
        The axis of the classes.
    weight : array_like, optional
        A weight for each class.
    ignore_index : int, default -100
        A row with this label adds exactly 0, even if its logits are NaN. With probabilities it
        must be negative, and ignores nothing.
    label_smoothing : float, default 0.0
        The share of the target, in [0, 1], that is spread evenly over the classes.
    reduction : {"mean", "sum", "none"}
        The mean divides by the total weight of the labels that are not ignored. It is NaN if all
        are ignored. With probabilities it divides by the number of rows.

    Returns
    -------
    ndarray
        0-d, or with ``reduction="none"`` the shape of `logits` without `axis`.

    Examples
    --------
    >>> ck.cross_entropy([[0.0, 0.0], [9.0, 1.0]], [1, -100], reduction="none")
    array([0.69314718, 0.        ])
    """
    options = weight, ignore_index, label_smoothing, reduction
    return kernel.cross_entropy("cross_entropy", logits, labels, None, axis, options)[0]


def cross_entropy_and_grad(
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    grad: ArrayLike = 1.0,
    axis: SupportsIndex = -1,
    weight: ArrayLike | None = None,
    ignore_index: SupportsIndex = -100,
    label_smoothing: float = 0.0,
    reduction: str = "mean",
) -> tuple[Array, Array]:
    """`cross_entropy` and its gradient with respect to `logits`, in one pass.

    Parameters
    ----------
    grad : array_like, default 1.0
        The gradient of the loss: a number, or with ``reduction="none"`` an array that
        broadcasts to the loss. The other parameters are those of `cross_entropy`.

    Returns
    -------
    loss : ndarray
    logits_grad : ndarray
        Exactly 0 in ignored rows.

    Examples
    --------
    >>> loss, logits_grad = ck.cross_entropy_and_grad([[0.0, 0.0]], [1])
    >>> logits_grad
    array([[ 0.5, -0.5]])
    """
    options = weight, ignore_index, label_smoothing, reduction
    return kernel.cross_entropy("cross_entropy_and_grad", logits, labels, grad, axis, options)
