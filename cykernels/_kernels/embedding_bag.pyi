from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]

MODES: tuple[str, ...]

def embedding_bag(
    ids: _Array,
    starts: _Array | None,
    table: _Array,
    bits: int,
    padding: int | None,
    weights: _Array | None,
    mode: int,
    wide: bool,
    out: _Array,
) -> bool: ...
def add_groups(
    groups: tuple[_Array, _Array, _Array, _Array | None],
    grad: _Array,
    wide: bool,
    sparse: bool,
    scale: float | None,
    out: _Array,
) -> None: ...
