from typing import Any

from .._inputs.arguments import Array

def as_updatable(op: str, weight: Any, any_rank: bool) -> Array: ...
