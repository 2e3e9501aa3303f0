"""Drawing a token from each row of logits."""

from __future__ import annotations

import math
import sys
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from .._kernels import sample as kernel
from .arguments import (
    FLOAT64,
    INT64,
    Array,
    as_array,
    as_integer,
    as_logit_mask,
    as_number,
    computed_dtype,
    require_broadcast,
)
from .ids import place_name
from .results import result_for
from .views import row_views, typed

# The least and the greatest value of each option, and the words for that, in the kernel's order.
_RANGES = {
    "temperature": (0.0, sys.float_info.max, "be finite and 0 or more"),
    "top_k": (1, math.inf, "be 1 or more"),
    "top_p": (0.0, 1.0, "lie in [0, 1]"),
    "min_p": (0.0, 1.0, "lie in [0, 1]"),
}
_OPTIONS = np.dtype([(name, FLOAT64) for name in _RANGES], align=True)
_ALL_TOKENS = 2**63


def sample(
    logits: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    top_k: ArrayLike | None = None,
    top_p: ArrayLike | None = None,
    min_p: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    rng: Any = None,
) -> Array:
    """Draw an id from the softmax of each row of the last axis.

    The mask comes first, and then the other options in their order here. Each of those may be a
    number, or an array with one for each row. Tokens rank by logit, and ties go to the lower index.

    Parameters
    ----------
    logits : array_like, shape (..., V)
        As for `softmax`.
    temperature : float, default 1.0
        Divides the logits. 0 takes the first token.
    top_k : int, optional
        Keeps the first k tokens, or all if there are fewer.
    top_p : float, optional
        Keeps the shortest prefix of those whose share of their probability reaches p, and at
        least one token.
    min_p : float, optional
        Keeps the tokens that are at least this fraction as likely as the first.
    mask : array_like, optional
        As for `softmax`.
    rng : optional
        Whatever `numpy.random.default_rng` takes. Each call draws one number for each row.

    Returns
    -------
    ndarray of int64, shape (...)

    Raises
    ------
    ValueError
        If a row has NaN or +inf in a place that the mask keeps, or has nothing to draw.

    Examples
    --------
    >>> ck.sample([[0.0, 2.0, 1.0]] * 8, top_k=2, rng=0)
    array([1, 1, 1, 1, 2, 2, 1, 1])
    """
    op = "sample"
    logits = as_array(op, "logits", logits)
    wide = computed_dtype(op, "logits", logits.dtype) is FLOAT64
    if not logits.ndim:
        raise ValueError(f"{op}: logits has shape (); it must have an axis of tokens")
    shape = logits.shape[:-1]
    options = _as_options(
        op,
        shape,
        temperature,
        _ALL_TOKENS if top_k is None else top_k,
        1.0 if top_p is None else top_p,
        0.0 if min_p is None else min_p,
    )
    if mask is not None:
        mask = as_logit_mask(op, mask, logits.shape)
    ids = result_for(op, None, shape, INT64)
    uniform = _as_generator(op, rng).random(shape)
    if logits.size:
        last_axis = 1 << len(shape)
        for x, masks, each, u, out in row_views((logits, mask), (options, uniform, ids), last_axis):
            kernel.sample["double" if wide else "float"](x, masks, each, typed(u), typed(out))
    else:
        ids.fill(kernel.NOTHING_TO_DRAW)
    if ids.size and ids.item(ids.argmin()) < 0:
        _report_bad_row(op, ids)
    return ids


def _as_options(op: str, shape: tuple[int, ...], *given: Any) -> Array:
    """One record of the options, or if any is an array, one for each row."""
    values = tuple(
        [_as_option(op, name, value, shape) for name, value in zip(_RANGES, given, strict=True)]
    )
    if np.ndarray not in map(type, values):
        return np.array(values, _OPTIONS)
    options = result_for(op, None, shape, _OPTIONS)
    for name, value in zip(_RANGES, values, strict=True):
        options[name] = value
    return options


def _as_option(op: str, name: str, value: Any, shape: tuple[int, ...]) -> Any:
    low, high, rule = _RANGES[name]
    if type(value) is type(low) and low <= value <= min(high, _ALL_TOKENS):
        return value
    if not hasattr(value, "__len__") and not hasattr(value, "__dlpack__"):
        number = as_integer(op, name, value) if name == "top_k" else as_number(op, name, value)
        if not low <= number <= high:
            raise ValueError(f"{op}: {name} is {number}; it must {rule}")
        return min(number, _ALL_TOKENS) if name == "top_k" else number
    array = as_array(op, name, value)
    if name != "top_k":
        computed_dtype(op, name, array.dtype)
    elif array.dtype.kind not in "iu" and array.size:
        raise TypeError(f"{op}: {name} has dtype {array.dtype}; it must have an integer dtype")
    require_broadcast(op, name, array.shape, shape)
    numbers = array.astype(FLOAT64)
    if (bad := np.flatnonzero(~((low <= numbers) & (numbers <= high)))).size:
        place = place_name(name, bad[0], array.shape)
        raise ValueError(f"{op}: {place} is {array.flat[bad[0]]}; it must {rule}")
    return numbers


def _as_generator(op: str, rng: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        message = f"{op}: rng is {rng!r}; it must be what numpy.random.default_rng takes ({error})"
        raise kind(message) from None


def _report_bad_row(op: str, ids: Array) -> NoReturn:
    position = int(np.argmax(ids < 0))
    row = place_name("logits", position, ids.shape) if ids.ndim else "logits"
    if ids.flat[position] == kernel.NOTHING_TO_DRAW:
        raise ValueError(
            f"{op}: {row} has nothing to draw; a token that is kept must be above -inf"
        )
    raise ValueError(f"{op}: {row} has NaN or +inf; a token that is kept must be finite or -inf")
