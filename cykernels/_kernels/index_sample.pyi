from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]

def index_sample(x: _Array, index: _Array, axis: int, out: _Array) -> bool: ...
def index_sample_grad(grad: _Array, index: _Array, axis: int, wide: bool, out: _Array) -> bool: ...
