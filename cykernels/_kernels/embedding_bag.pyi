from numpy.typing import ArrayLike, DTypeLike

from .._inputs.arguments import Array, Padding
from .._inputs.bags import BagLike
from .._inputs.tables import QuantizedRows

def embedding_bag(
    ids: BagLike,
    weight: ArrayLike | QuantizedRows,
    offsets: ArrayLike | None,
    mode: str,
    weights: BagLike | None,
    mask: BagLike | None,
    padding_idx: Padding,
    include_last: bool,
    dtype: DTypeLike | None,
    out: Array | None,
) -> Array: ...
