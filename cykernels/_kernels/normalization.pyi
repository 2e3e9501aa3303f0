from numpy.typing import ArrayLike

from .._inputs.arguments import Array

def normalize(
    op: str,
    values: ArrayLike,
    any_weight: ArrayLike | None,
    any_bias: ArrayLike | None,
    eps: float,
    out: Array | None,
) -> Array: ...
