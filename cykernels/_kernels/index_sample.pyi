from typing import Any

from .._inputs.arguments import Array

def index_sample(items: Any, positions: Any, any_axis: Any, out: Any) -> Array: ...
