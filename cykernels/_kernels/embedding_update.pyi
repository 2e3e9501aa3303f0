from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import NDArray

from .._ops.views import View

_Array = NDArray[Any]

embedding_update: Mapping[
    str, Callable[[View, _Array, _Array, _Array, View | None, View, float], None]
]
add_accumulated: Mapping[str, Callable[[_Array, float, View], None]]
