"""The cross-entropy loss of logits against class numbers."""

import math
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from .._kernels import cross_entropy as kernel
from .arguments import (
    FLOAT64,
    Array,
    as_array,
    as_axis,
    as_choice,
    as_number,
    computed_dtype,
    require_broadcast,
    require_shape,
)
from .ids import as_ids, check_ids, report_bad_id, skipped_id
from .results import result_for

_REDUCTIONS = ("none", "sum", "mean")
_UNWEIGHTED = np.empty(0)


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
    labels : array_like of int
        Class numbers, with the shape of `logits` without `axis`.
    axis : int, default -1
        The axis of the classes.
    weight : array_like, optional
        A weight for each class.
    ignore_index : int, default -100
        A label whose row adds exactly 0, whatever it holds.
    label_smoothing : float, default 0.0
        The share of the target, in [0, 1], that is spread evenly over the classes.
    reduction : {"mean", "sum", "none"}
        The mean divides by the weight of the labels that count, and is NaN if there are none.

    Returns
    -------
    ndarray
        0-d, or with ``reduction="none"`` the shape of `labels`.

    Examples
    --------
    >>> ck.cross_entropy([[0.0, 0.0], [9.0, 1.0]], [1, -100], reduction="none")
    array([0.69314718, 0.        ])
    """
    options = axis, weight, ignore_index, label_smoothing, reduction
    return _loss("cross_entropy", logits, labels, None, *options)[0]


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
        broadcasts to `labels`. The other parameters are those of `cross_entropy`.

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
    op = "cross_entropy_and_grad"
    upstream = as_array(op, "grad", grad)
    computed_dtype(op, "grad", upstream.dtype)
    options = axis, weight, ignore_index, label_smoothing, reduction
    loss, logits_grad = _loss(op, logits, labels, upstream, *options)
    assert logits_grad is not None
    return loss, logits_grad


def _class_weights(op: str, weight: Any, classes: int) -> Array:
    if weight is None:
        return _UNWEIGHTED
    weights = as_array(op, "weight", weight)
    computed_dtype(op, "weight", weights.dtype)
    require_shape(op, "weight", weights.shape, (classes,))
    return weights.astype(FLOAT64)


def _loss(
    op: str,
    logits: Any,
    labels: Any,
    upstream: Array | None,
    axis: SupportsIndex,
    weight: Any,
    ignore_index: SupportsIndex,
    label_smoothing: float,
    reduction: str,
) -> tuple[Array, Array | None]:
    logits, labels = as_array(op, "logits", logits), as_ids(op, "labels", labels)
    dtype, axis = computed_dtype(op, "logits", logits.dtype), as_axis(op, axis, logits.ndim)
    classes = logits.shape[axis]
    require_shape(op, "labels", labels.shape, logits.shape[:axis] + logits.shape[axis + 1 :])
    weights = _class_weights(op, weight, classes)
    ignored = skipped_id(op, "ignore_index", ignore_index)
    smoothing = as_number(op, "label_smoothing", label_smoothing)
    if not 0 <= smoothing <= 1:
        raise ValueError(f"{op}: label_smoothing is {smoothing}; it must lie in [0, 1]")
    reduces = as_choice(op, "reduction", reduction, _REDUCTIONS) > 0
    loss = result_for(op, None, () if reduces else labels.shape, dtype)
    logits_grad = None
    if upstream is not None:
        require_broadcast(op, "grad", upstream.shape, loss.shape)
        logits_grad = result_for(op, None, logits.shape, dtype)

    divisor = 1.0
    if reduction == "mean":
        divisor = kernel.label_weight_sum(labels, classes, ignored, weights)
    if logits.size:
        failed, total = kernel.cross_entropy(
            logits,
            labels,
            axis,
            weights,
            ignored,
            smoothing,
            dtype is FLOAT64,
            None if reduces else loss,
            upstream,
            1 / divisor if divisor else math.nan,
            logits_grad,
        )
        if failed:
            report_bad_id(op, "labels", labels, classes, ignored)
    else:
        check_ids(op, "labels", labels, classes, ignored)
        total = 0.0
    if reduces or not logits.size:
        with np.errstate(over="ignore"):  # A sum may be too large for float16.
            loss.fill(total / divisor if divisor else math.nan)
    return loss, logits_grad
