from typing import Any

from .._inputs.arguments import Array

def embedding_bag(*arguments: Any) -> Array: ...
