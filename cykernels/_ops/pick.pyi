from typing import Any

from .arguments import Array

def pick(op: str, items: Any, positions: Any, any_axis: Any, out: Array | None) -> Array: ...
