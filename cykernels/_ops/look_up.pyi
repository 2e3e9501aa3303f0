from typing import Any

from .arguments import Array
from .quantize import QuantizedTable

def as_table(op: str, weight: Any, any_rank: bool = False) -> Array | QuantizedTable: ...
def as_matrix(table: Array) -> Array | None: ...
def look_up(
    op: str,
    ids: Array,
    table: Array | QuantizedTable,
    padding: int | None,
    leading_shape: tuple[int, ...],
    out: Array | None,
    dtype: Any = None,
) -> Array: ...
