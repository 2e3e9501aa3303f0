from collections.abc import Callable, Mapping

from .._ops.views import View

index_sample_grad: Mapping[str, Callable[[View, View, View], bool]]
