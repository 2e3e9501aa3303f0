from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import NDArray

from .._ops.views import View

_Array = NDArray[Any]

linear_cross_entropy: Mapping[
    str,
    Callable[
        [View, View, int, _Array | None, _Array, _Array | None, float, _Array, _Array | None], None
    ],
]
