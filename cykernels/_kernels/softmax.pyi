from typing import Any

from .._inputs.arguments import Array

def softmax(op: str, *arguments: Any) -> Array: ...
