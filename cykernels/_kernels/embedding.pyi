from typing import Any

from .._inputs.arguments import Array

def embedding(ids: Any, weight: Any, padding_idx: Any, dtype: Any, out: Any) -> Array: ...
