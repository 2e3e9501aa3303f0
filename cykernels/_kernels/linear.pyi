from typing import Any

from .._inputs.arguments import Array

def linear(queries: Any, weight: Any, any_bias: Any, any_ids: Any, out: Any) -> Array: ...
