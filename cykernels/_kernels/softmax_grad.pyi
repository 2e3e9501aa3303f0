from collections.abc import Callable, Mapping

from .._ops.views import View

softmax_grad: Mapping[str, Callable[[View, View, View, bool, float], None]]
