from typing import Any

from numpy.typing import ArrayLike

from .._inputs.arguments import Array
from .._inputs.lod import LoDTensor
from .._inputs.tables import QuantizedRows

def lookup_table(
    op: str,
    ids: ArrayLike | LoDTensor,
    weight: ArrayLike | QuantizedRows,
    padding_idx: Any,
    out: Array | None,
    replaces_last: bool,
) -> Array | LoDTensor: ...
