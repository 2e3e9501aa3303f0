"""The options of sample, each a number or an array with one for each row."""

import math
import sys
from functools import lru_cache
from typing import Any

import numpy as np

from .._runtime.arrays import empty
from .arguments import (
    FLOAT64,
    Array,
    as_array,
    as_integer,
    as_number,
    computed_dtype,
    require_broadcast,
)
from .ids import place_name

# The least and the greatest value of each option, and the words for that, in `Sampling`'s order.
_RANGES = {
    "temperature": (0.0, sys.float_info.max, "be finite and 0 or more"),
    "top_k": (1, math.inf, "be 1 or more"),
    "top_p": (0.0, 1.0, "lie in [0, 1]"),
    "min_p": (0.0, 1.0, "lie in [0, 1]"),
}
_OPTIONS = np.dtype([(name, FLOAT64) for name in _RANGES], align=True)
_ALL_TOKENS = 2**63
_PLAIN_TYPES = {int, float, type(None)}


def as_sampling_options(op: str, shape: tuple[int, ...], *given: Any) -> Array:
    """One record of the options, or if any is an array, one for each row."""
    if _PLAIN_TYPES.issuperset(map(type, given)):
        return _remembered_records(op, (), *given)
    return _records(op, shape, *given)


def _records(
    op: str, shape: tuple[int, ...], temperature: Any, top_k: Any, top_p: Any, min_p: Any
) -> Array:
    given = (
        temperature,
        _ALL_TOKENS if top_k is None else top_k,
        1.0 if top_p is None else top_p,
        0.0 if min_p is None else min_p,
    )
    values = [_as_option(op, *each, shape) for each in zip(_RANGES, given, strict=True)]
    options = empty(shape if np.ndarray in map(type, values) else (), _OPTIONS)
    for name, value in zip(_RANGES, values, strict=True):
        options[name] = value
    return options


# A decoder passes the same numbers at every step, and checking them outlasts a small call.
_remembered_records = lru_cache(typed=True)(_records)


def _as_option(op: str, name: str, value: Any, shape: tuple[int, ...]) -> Any:
    low, high, rule = _RANGES[name]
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


def as_generator(op: str, rng: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        message = f"{op}: rng is {rng!r}; it must be what numpy.random.default_rng takes ({error})"
        raise kind(message) from None
