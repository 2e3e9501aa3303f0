"""The options that cross_entropy and linear_cross_entropy share."""

import math
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.arrays import copy_as, empty
from .arguments import (
    FLOAT64,
    Array,
    DType,
    as_array,
    as_choice,
    as_number,
    computed_dtype,
    require_shape,
)
from .ids import skipped_id

# A loss's weight, ignore_index, label_smoothing and reduction, as the caller passed them.
LossArguments = tuple[ArrayLike | None, SupportsIndex, float, str]


class LossOptions(NamedTuple):
    weights: Array | None  # Of the classes, in float64.
    ignored: int | None
    smoothing: float
    reduction: str


def as_loss_options(
    op: str, classes: int, weight: Any, ignore_index: Any, label_smoothing: Any, reduction: Any
) -> LossOptions:
    if weight is not None:
        weight = as_array(op, "weight", weight)
        computed_dtype(op, "weight", weight.dtype)
        require_shape(op, "weight", weight.shape, (classes,))
        weight = copy_as(weight, FLOAT64)
    ignored = skipped_id(op, "ignore_index", ignore_index)
    smoothing = as_number(op, "label_smoothing", label_smoothing)
    if not 0 <= smoothing <= 1:
        raise ValueError(f"{op}: label_smoothing is {smoothing}; it must lie in [0, 1]")
    as_choice(op, "reduction", reduction, ("none", "sum", "mean"))
    return LossOptions(weight, ignored, smoothing, reduction)


def smoothing_weights(
    weights: Array | None, classes: int, dtype: DType
) -> tuple[Array, float, float]:
    """The classes' weights over a power of two, that power, and the weights' own sum.

    They then add up to about 1, so a sum over the classes overflows only if a term does.
    """
    scaled = empty((classes,), dtype)
    if weights is None:
        scale = 2.0 ** classes.bit_length()
        scaled.fill(1 / scale)
        return scaled, scale, classes
    with np.errstate(all="ignore"):
        scale = 2.0 ** min(math.frexp(abs(weights).sum())[1], 1023)
        np.divide(weights, scale, out=scaled)
        return scaled, scale, float(weights.sum())
