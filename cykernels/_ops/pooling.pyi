from .arguments import Array

MODES: tuple[str, ...]

def pool(
    table: Array,
    ids: Array,
    result: Array,
    *,
    bits: int = 0,
    starts: Array | None = None,
    weights: Array | None = None,
    padding: int | None = None,
    mode: str = "sum",
    wide: bool = False,
) -> bool: ...
