from typing import Any

from .._inputs.arguments import Array
from .._inputs.bags import Bags

def group_ids(
    op: str, bags: Bags, mode: str | None, n_rows: int, padding_idx: Any
) -> tuple[Array, Array, Array, Array | None]: ...
