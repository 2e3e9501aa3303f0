from typing import Any

from .._inputs.arguments import Array

def linear_cross_entropy(*arguments: Any) -> Array: ...
