from collections.abc import Callable, Mapping

from .._ops.views import View

NOTHING_TO_DRAW: int

sample: Mapping[str, Callable[[View, View | None, View, View, View], None]]
