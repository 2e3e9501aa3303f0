"""The cross-entropy loss of logits against class numbers or class probabilities."""

from __future__ import annotations

import math
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from .._kernels import cross_entropy as kernel
from .._kernels.soft_cross_entropy import soft_cross_entropy
from .._runtime.arrays import copy_as
from .arguments import (
    FLOAT32,
    FLOAT64,
    Array,
    as_array,
    as_axis,
    computed_dtype,
    native_float,
    require_broadcast,
    require_shape,
)
from .id_arrays import as_int64
from .ids import as_ids, check_ids, report_bad_id
from .loss_options import as_loss_options, smoothing_weights
from .results import result_for
from .views import choose_types, flat_view, row_views, typed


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
    op = "cross_entropy_and_grad"
    upstream = as_array(op, "grad", grad)
    computed_dtype(op, "grad", upstream.dtype)
    options = axis, weight, ignore_index, label_smoothing, reduction
    loss, logits_grad = _loss(op, logits, labels, upstream, *options)
    assert logits_grad is not None
    return loss, logits_grad


def _as_labels(op: str, value: Any, shape: tuple[int, ...], rows: tuple[int, ...]) -> Array:
    """Class numbers of the shape `rows`, or probabilities of the logits' `shape`."""
    labels = as_array(op, "labels", value)
    if labels.dtype.kind not in "iu":
        if native_float(labels.dtype) is not None and labels.shape == shape:
            return labels
        try:
            labels = as_ids(op, "labels", value)
        except TypeError as error:
            raise TypeError(f"{error}, or be float probabilities of shape {shape}") from None
    require_shape(op, "labels", labels.shape, rows)
    return labels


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
    logits = as_array(op, "logits", logits)
    dtype, axis = computed_dtype(op, "logits", logits.dtype), as_axis(op, axis, logits.ndim)
    shape = logits.shape
    classes, rows = shape[axis], shape[:axis] + shape[axis + 1 :]
    labels = _as_labels(op, labels, shape, rows)
    weights, ignored, smoothing, reduces = as_loss_options(
        op, classes, weight, ignore_index, label_smoothing, reduction
    )
    loss = result_for(op, None, () if reduces else rows, dtype)
    logits_grad = None
    if upstream is not None:
        require_broadcast(op, "grad", upstream.shape, loss.shape)
        logits_grad = result_for(op, None, logits.shape, dtype)
        upstream = copy_as(upstream, FLOAT64)

    wide, divisor, total = dtype is FLOAT64, 1.0, 0.0
    working = FLOAT64 if wide else FLOAT32
    if labels.ndim == len(shape):  # Probabilities.
        if ignored is not None and ignored >= 0:
            raise ValueError(
                f"{op}: ignore_index is {ignored}, but labels holds probabilities; give a row that "
                "should add nothing probabilities of 0"
            )
        if reduction == "mean":
            divisor = math.prod(rows)
        if logits.size:
            if smoothing or weights is not None:
                with np.errstate(all="ignore"):
                    given = np.broadcast_to(1, classes) if weights is None else weights
                    weights = copy_as(given, working)
            for x, label_view, out, upstream_view, losses in row_views(
                (logits, labels, logits_grad), (upstream, None if reduces else loss), 1 << axis
            ):
                total += soft_cross_entropy[choose_types(wide, x, out)](
                    *(x, label_view, out, typed(upstream_view), losses),
                    *(weights, smoothing, 1 / divisor),
                )
    elif logits.size:
        numbers, spread, scale, weight_sum = as_int64(labels), None, 1.0, 0.0
        if reduction == "mean":
            divisor = kernel.label_weight_sum(typed(flat_view(numbers)), classes, ignored, weights)
        if smoothing:
            spread, scale, weight_sum = smoothing_weights(weights, classes, working)
            spread = spread.reshape((classes,) + (1,) * (logits.ndim - 1 - axis))
        for x, spreads, out, label_view, upstream_view, losses in row_views(
            (logits, spread, logits_grad), (numbers, upstream, None if reduces else loss), 1 << axis
        ):
            part = kernel.cross_entropy[choose_types(wide, x, out)](
                *(x, spreads, out, typed(label_view), typed(upstream_view), losses),
                *(weights, weight_sum, scale, ignored, smoothing),
                1 / divisor if divisor else math.nan,
            )
            if part is None:
                report_bad_id(op, "labels", labels, classes, ignored)
            total += part
    else:
        check_ids(op, "labels", labels, classes, ignored)
        divisor = 0 if reduction == "mean" else 1
    if reduces or not logits.size:
        _fill_quietly(loss, total / divisor if divisor else math.nan)
    return loss, logits_grad


def _fill_quietly(loss: Array, value: float) -> None:
    if 1e-4 < abs(value) < 6e4:  # Every dtype holds it, and errstate takes a microsecond.
        loss.fill(value)
    else:
        with np.errstate(all="ignore"):
            loss.fill(value)
