from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import NDArray

from .._ops.views import View

_Array = NDArray[Any]

embedding_grad: Mapping[str, Callable[[View, _Array, _Array, _Array, View | None, View], None]]
accumulate: Mapping[str, Callable[[View, View, _Array, int | None], bool]]
