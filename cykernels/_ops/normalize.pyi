from typing import Any

from .arguments import Array, Axes

def normalize(
    op: str,
    log: bool,
    logits: Any,
    axis: Axes,
    scale: float,
    mask: Any,
    causal: bool,
    clip: float | None,
    dtype: Any,
    out: Array | None,
) -> Array: ...
def differentiate(
    op: str, log: bool, gradient: Any, forward: Any, axis: Axes, scale: float, out: Array | None
) -> Array: ...
