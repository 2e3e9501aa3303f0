from typing import Any

from .._inputs.arguments import Array

def softmax_grad(
    op: str, gradient: Any, forward: Any, axis: Any, scale: Any, out: Any
) -> Array: ...
