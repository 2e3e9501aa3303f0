from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import NDArray

from .._ops.views import View

_Array = NDArray[Any]

quantize: Mapping[str, Callable[[View, int, _Array, _Array], None]]
