from collections.abc import Callable, Mapping

from .._ops.views import View

softmax: Mapping[str, Callable[[View, View | None, View | None, View, bool, float, float], None]]
