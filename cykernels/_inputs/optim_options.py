"""An optimiser's options and state, as a caller gives them or as they were saved."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .arguments import Array, DType, as_array, as_integer, as_number, native_float, require_shape

_CACHE_LINE = 64


def as_option(op: str, name: str, value: Any) -> Any:
    if name == "seed":
        seed = as_integer(op, name, value)
        if not 0 <= seed < 2**64:
            raise ValueError(f"{op}: seed is {seed}; it must lie in [0, 2**64)")
        return seed
    if name == "betas":
        pair = as_array(op, name, value)
        require_shape(op, name, pair.shape, (2,))
        betas = tuple(as_number(op, name, beta) for beta in pair)
        if not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"{op}: betas is {betas}; each must lie in [0, 1)")
        return betas
    number = as_number(op, name, value)
    if not 0 <= number < 1e38:
        raise ValueError(f"{op}: {name} is {number}; it must lie in [0, 1e38)")
    return number


def as_saved_arrays(op: str, state: Any, version: int, keys: set[str]) -> dict[str, Array]:
    if not isinstance(state, Mapping):
        raise TypeError(f"{op}: state is a {type(state).__name__}; it must be a state_dict()")
    if "version" in state and (found := as_integer(op, "version", state["version"])) != version:
        raise ValueError(f"{op}: state has version {found}; this release reads version {version}")
    if set(state) != {"version", *keys}:
        raise ValueError(
            f"{op}: state has the keys {sorted(map(str, state))}; it must come from the same kind "
            f"of optimiser, and have {sorted({'version', *keys})}"
        )
    return {key: as_array(op, key, state[key]) for key in keys}


def new_state(
    op: str, name: str, shape: tuple[int, ...], dtype: DType, values: Array | float
) -> Array:
    """An array that starts at a cache line. Zeros take no memory until a step touches them."""
    if isinstance(values, np.ndarray):
        require_shape(op, name, values.shape, shape)
        if native_float(values.dtype) is None:
            raise TypeError(f"{op}: {name} has dtype {values.dtype}; it must be {dtype}")
    n_bytes = math.prod(shape) * dtype.itemsize
    try:
        memory = np.zeros(n_bytes + _CACHE_LINE, np.uint8)
    except MemoryError:
        raise MemoryError(f"{op}: no room for a state of shape {shape}, dtype {dtype}") from None
    state = np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)
    if isinstance(values, np.ndarray) or values:
        state[...] = values
    return state
