from numpy.typing import ArrayLike

from .._inputs.arguments import Array

def rotary_embedding(
    values: ArrayLike,
    any_positions: ArrayLike,
    base: float,
    any_frequencies: ArrayLike | None,
    interleaved: bool,
    out: Array | None,
) -> Array: ...
