from typing import Any

from .._inputs.arguments import Array

def linear_cross_entropy_and_grad(*arguments: Any) -> tuple[Array, Array, Array, Array | None]: ...
