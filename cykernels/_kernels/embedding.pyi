from collections.abc import Callable, Mapping

from .._ops.views import View

embedding: Mapping[str, Callable[[View, View, View, int | None], bool]]
