from typing import SupportsIndex

from numpy.typing import ArrayLike

from .._inputs.arguments import Array, Padding
from .._inputs.bags import BagLike

def embedding_grad(
    grad: ArrayLike,
    ids: ArrayLike,
    num_rows: SupportsIndex,
    padding_idx: Padding,
    sparse: bool,
    out: Array | None,
) -> Array | tuple[Array, Array]: ...
def embedding_bag_grad(
    grad: ArrayLike,
    ids: BagLike,
    num_rows: SupportsIndex,
    offsets: ArrayLike | None,
    mode: str,
    weights: BagLike | None,
    mask: BagLike | None,
    padding_idx: Padding,
    include_last: bool,
    sparse: bool,
    out: Array | None,
) -> Array | tuple[Array, Array]: ...
