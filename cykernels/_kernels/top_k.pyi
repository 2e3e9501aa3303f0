from typing import SupportsIndex

from numpy.typing import ArrayLike

from .._inputs.arguments import Array

def top_k(
    items: ArrayLike, any_k: SupportsIndex, any_axis: SupportsIndex, any_largest: bool
) -> tuple[Array, Array]: ...
