from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]

def group_ids(
    ids: _Array,
    bound: int,
    padding: int | None,
    bag_starts: _Array | None,
    weights: _Array | None,
    power: float,
) -> tuple[_Array, _Array, _Array, _Array | None] | None: ...
