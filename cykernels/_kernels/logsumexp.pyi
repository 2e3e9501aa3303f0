from collections.abc import Callable, Mapping

from .._ops.views import View

logsumexp: Mapping[str, Callable[[View, View], None]]
