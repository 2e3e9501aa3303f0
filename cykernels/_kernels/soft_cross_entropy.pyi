from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import NDArray

from .._ops.views import View

soft_cross_entropy: Mapping[
    str,
    Callable[
        [View, View, View | None, View | None, View | None, NDArray[Any] | None, float, float],
        float,
    ],
]
