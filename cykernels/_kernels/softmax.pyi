from numpy.typing import ArrayLike, DTypeLike

from .._inputs.arguments import Array, Axes

def softmax(
    op: str,
    logits: ArrayLike,
    axis: Axes,
    scale: float,
    any_mask: ArrayLike | None,
    causal: bool,
    clip: float | None,
    dtype: DTypeLike | None,
    out: Array | None,
) -> Array: ...
