from collections.abc import Callable, Mapping

from .._ops.views import View

expand_grad: Mapping[str, Callable[[View, View], None]]
