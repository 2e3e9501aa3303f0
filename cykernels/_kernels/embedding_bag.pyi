from collections.abc import Callable, Mapping

from .._ops.views import View

embedding_bag: Mapping[
    tuple[str, str, str],
    Callable[[View, View, View | None, View | None, View, int, int | None, int], bool],
]
