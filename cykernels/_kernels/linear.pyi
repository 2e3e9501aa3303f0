from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import NDArray

from .._ops.views import View

_Array = NDArray[Any]

linear: Mapping[str, Callable[[View, View, int, _Array | None, View], None]]
