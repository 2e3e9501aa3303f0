"""The cross-entropy loss of a linear layer, without its logits."""

from __future__ import annotations

import math
from typing import SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from .._kernels import linear_cross_entropy as kernel
from .._runtime.arrays import copy_as
from .arguments import INT64, Array, require_shape
from .ids import as_ids, check_ids
from .linear import as_operands, converted, one_for_each_row
from .loss_options import as_loss_options, smoothing_weights
from .quantize import QuantizedTable
from .results import result_for
from .views import matrix_view, typed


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
    op = "linear_cross_entropy"
    x, table, bits, dtype = as_operands(op, "x", x, "linear_weight", linear_weight)
    labels, classes = as_ids(op, "labels", labels), len(table)
    require_shape(op, "labels", labels.shape, x.shape[:-1])
    bias = one_for_each_row(op, "linear_bias", linear_bias, classes, dtype)
    weights, ignored, smoothing, reduces = as_loss_options(
        op, classes, weight, ignore_index, label_smoothing, reduction
    )
    loss = result_for(op, None, () if reduces else labels.shape, dtype)
    labels = copy_as(labels, labels.dtype)  # No other thread can change what is checked.
    check_ids(op, "labels", labels, classes, ignored)

    labels = labels.astype(INT64, copy=False)
    counted = labels != ignored
    if not counted.all():
        x = x[counted]
    labels = labels[counted]
    with np.errstate(all="ignore"):
        losses = _losses(converted(x, dtype), table, bits, bias, labels, weights, smoothing)
        if reduction == "mean":
            divisor = labels.size if weights is None else weights[labels].sum()
            loss.fill(losses.sum() / divisor if divisor else math.nan)
        elif reduction == "sum":
            loss.fill(losses.sum())
        else:
            loss.fill(0)
            loss[counted] = losses
    return loss


def _losses(
    x: Array,
    table: Array,
    bits: int,
    bias: Array | None,
    labels: Array,
    weights: Array | None,
    smoothing: float,
) -> Array:
    """The weighted and smoothed loss of each label, in float64."""
    losses, smoothed, spread, scale, total = np.empty(labels.size), None, None, 1.0, 0.0
    if not labels.size:
        return losses
    if smoothing:
        spread, scale, total = smoothing_weights(weights, len(table), x.dtype)
        smoothed = np.empty(labels.size)
    queries = typed(matrix_view(x))
    kernel.linear_cross_entropy[queries.ctype](
        queries, matrix_view(table), bits, bias, labels, spread, total / scale, losses, smoothed
    )
    if weights is not None:
        losses *= weights[labels]
    if smoothed is None:
        return losses
    smoothed *= smoothing / len(table) * scale
    # With nothing left for the label, an infinite loss there must not become 0 * inf.
    return smoothed if smoothing == 1 else smoothed + (1 - smoothing) * losses
