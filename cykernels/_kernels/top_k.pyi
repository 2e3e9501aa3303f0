from collections.abc import Callable, Mapping

from .._ops.views import View

top_k: Mapping[str, Callable[[View, View, View, bool], bool]]
