from typing import Any

from .._inputs.arguments import Array

def sample(*arguments: Any) -> Array: ...
