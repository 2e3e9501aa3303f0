from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]

def label_weight_sum(
    labels: _Array, classes: int, ignored: int | None, weights: _Array
) -> float: ...
def cross_entropy(
    logits: _Array,
    labels: _Array,
    axis: int,
    weights: _Array,
    ignored: int | None,
    smoothing: float,
    wide: bool,
    losses: _Array | None,
    upstream: _Array | None,
    upstream_scale: float,
    out: _Array | None,
) -> tuple[bool, float]: ...
