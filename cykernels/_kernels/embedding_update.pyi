from numpy.typing import ArrayLike

from .._inputs.arguments import Array, Padding
from .._inputs.bags import BagLike

def embedding_update(
    weight: Array, grad: ArrayLike, ids: ArrayLike, padding_idx: Padding, scale: float
) -> None: ...
def embedding_bag_update(
    weight: Array,
    grad: ArrayLike,
    ids: BagLike,
    offsets: ArrayLike | None,
    scale: float,
    mode: str,
    weights: BagLike | None,
    mask: BagLike | None,
    padding_idx: Padding,
    include_last: bool,
) -> None: ...
