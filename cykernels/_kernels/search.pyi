from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import NDArray

from .._ops.views import View

_Array = NDArray[Any]

search: Mapping[
    str, Callable[[View, View, int, int, View | None, _Array | None, _Array, _Array], None]
]
