from typing import Any

from .._inputs.arguments import Array

def range_search(*arguments: Any) -> tuple[Array, Array, Array]: ...
