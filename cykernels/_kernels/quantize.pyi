from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]

def quantize(table: _Array, bits: int, out: _Array) -> int: ...
