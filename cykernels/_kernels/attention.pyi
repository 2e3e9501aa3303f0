from numpy.typing import ArrayLike

from .._inputs.arguments import Array

def attention(
    queries: ArrayLike,
    keys: ArrayLike,
    values: ArrayLike,
    offsets: ArrayLike | None,
    any_mask: ArrayLike | None,
    causal: bool,
    scale: float | None,
    out: Array | None,
) -> Array: ...
