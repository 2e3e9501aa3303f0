from numpy.typing import ArrayLike

from .._inputs.arguments import Array, Axes

def softmax_grad(
    op: str, gradient: ArrayLike, forward: ArrayLike, axis: Axes, scale: float, out: Array | None
) -> Array: ...
