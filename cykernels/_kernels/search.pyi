from typing import Any

from .._inputs.arguments import Array

def search(*arguments: Any) -> tuple[Array, Array]: ...
