from collections.abc import Callable, Mapping

from .._ops.views import View

embedding_bag: Mapping[
    str,
    Callable[[View, View | None, View | None, View, View, int, int | None, int], bool],
]
