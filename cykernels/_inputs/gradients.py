"""The gradient that the backward pass of a lookup is given."""

import math
from typing import Any

from .arguments import Array, as_array
from .bags import Bags


def as_row_gradients(
    op: str, value: Any, bags: Bags, mode: str | None
) -> tuple[Array, tuple[int, ...]]:
    """A flat row for each bag, or without a `mode` for each id, and the shape that a row had."""
    grad = as_array(op, "grad", value)
    leading = bags.ids.shape if mode is None else (bags.number,)
    shape, rank = grad.shape, len(leading)
    if shape[:rank] != leading or (mode is not None and len(shape) != 2):
        wanted = ", ".join(map(str, (*leading, "..." if mode is None else "D")))
        raise ValueError(f"{op}: grad has shape {shape}; it must have shape ({wanted})")
    if len(shape) != rank + 1:
        grad = grad.reshape(bags.ids.size, math.prod(shape[rank:]))
    return grad, shape[rank:]
