from typing import Any

from .._inputs.arguments import Array

def cross_entropy(op: str, *arguments: Any) -> tuple[Array, Array]: ...
