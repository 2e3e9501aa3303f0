from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import NDArray

from .._ops.views import View

_Array = NDArray[Any]

def label_weight_sum(
    labels: View, n_classes: int, ignored: int | None, weights: _Array | None
) -> float: ...

cross_entropy: Mapping[
    str,
    Callable[
        [
            View,
            View | None,
            View | None,
            View,
            View | None,
            View | None,
            _Array | None,
            float,
            float,
            int | None,
            float,
            float,
        ],
        float | None,
    ],
]
