from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]

def top_k(x: _Array, axis: int, out: _Array) -> None: ...
