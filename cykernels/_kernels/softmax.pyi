from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]

def softmax(
    x: _Array,
    axes: int,
    log: bool,
    clip: float,
    scale: float,
    mask: _Array | None,
    causal: bool,
    wide: bool,
    out: _Array,
) -> None: ...
def logsumexp(x: _Array, axes: int, wide: bool, out: _Array) -> None: ...
def softmax_grad(
    grad: _Array, y: _Array, axes: int, log: bool, scale: float, wide: bool, out: _Array
) -> None: ...
