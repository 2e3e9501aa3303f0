from typing import Any

from numpy.typing import ArrayLike

from .._inputs.arguments import Array

def expand_grad(gradient: ArrayLike, shape: Any, out: Array | None) -> Array: ...
def sum_rows(grad: Any, out: Any, wide: bool) -> None: ...
