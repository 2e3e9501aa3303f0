from typing import Any

from numpy.typing import ArrayLike

from .._inputs.tables import QuantizedRows

def index_table(op: str, weight: ArrayLike | QuantizedRows, metric: str) -> Any: ...
