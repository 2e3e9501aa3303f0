from collections.abc import Callable, Mapping

from .._ops.views import View

logsumexp: Mapping[tuple[str, str], Callable[[View, View], None]]
