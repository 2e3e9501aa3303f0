from typing import Any

from .._inputs.arguments import Array

def top_k(items: Any, any_k: Any, any_axis: Any, any_largest: Any) -> tuple[Array, Array]: ...
