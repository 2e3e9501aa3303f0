from typing import SupportsIndex

from numpy.typing import ArrayLike

from .._inputs.arguments import Array

def index_sample_grad(
    gradient: ArrayLike,
    positions: ArrayLike,
    any_size: SupportsIndex,
    any_axis: SupportsIndex,
    out: Array | None,
) -> Array: ...
