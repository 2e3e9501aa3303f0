from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]

def expand(x: _Array, out: _Array) -> None: ...
def expand_grad(grad: _Array, axes: int, wide: bool, out: _Array) -> None: ...
