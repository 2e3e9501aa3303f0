from numpy.typing import ArrayLike, DTypeLike

from .._inputs.arguments import Array, Padding
from .._inputs.tables import QuantizedRows

def embedding(
    ids: ArrayLike,
    weight: ArrayLike | QuantizedRows,
    padding_idx: Padding,
    dtype: DTypeLike | None,
    out: Array | None,
) -> Array: ...
