from typing import Any

from .._inputs.arguments import Array

def index_sample_grad(
    gradient: Any, positions: Any, any_size: Any, any_axis: Any, out: Any
) -> Array: ...
