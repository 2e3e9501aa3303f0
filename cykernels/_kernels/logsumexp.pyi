from numpy.typing import ArrayLike

from .._inputs.arguments import Array, Axes

def logsumexp(logits: ArrayLike, axis: Axes, keepdims: bool, out: Array | None) -> Array: ...
