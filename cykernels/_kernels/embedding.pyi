from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]

def embedding(ids: _Array, table: _Array, padding: int | None, out: _Array) -> bool: ...
