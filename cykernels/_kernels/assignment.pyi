from typing import Any

from .._inputs.arguments import Array
from .._scoring.codes import Codes

MIN_WIDE_COLS: int

def compare(
    table: Any,
    metric: str,
    codes: Codes | None,
    centres: Array,
    numbers: Array,
    scores: Array,
    labels: Array,
) -> None: ...
def rescore(table: Any, metric: str, centres: Array, scores: Array, labels: Array) -> None: ...
