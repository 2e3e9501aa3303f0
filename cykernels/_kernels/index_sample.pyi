from typing import SupportsIndex

from numpy.typing import ArrayLike

from .._inputs.arguments import Array

def index_sample(
    items: ArrayLike, positions: ArrayLike, any_axis: SupportsIndex, out: Array | None
) -> Array: ...
