from typing import Any

from .._inputs.arguments import Array

def logsumexp(logits: Any, axis: Any, keepdims: Any, out: Any) -> Array: ...
