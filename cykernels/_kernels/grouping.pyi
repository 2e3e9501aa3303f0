from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import NDArray

from .._ops.views import View

_Array = NDArray[Any]

_Groups = tuple[_Array, _Array, _Array, _Array | None]

group_ids: Mapping[
    str, Callable[[View, int, int | None, _Array | None, _Array | None, float], _Groups | None]
]
