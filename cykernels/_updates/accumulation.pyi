from typing import Any

from .._inputs.arguments import Array
from .._inputs.bags import Bags

def accumulate(
    op: str, grad: Array, bags: Bags, mode: str | None, n_rows: int, padding_idx: Any
) -> Array | None: ...
