from collections.abc import Callable, Iterable
from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]

def first_bad_id(ids: _Array, bound: int, padding: int | None) -> int: ...
def first_bad_offset(offsets: _Array, total: int) -> int: ...
def flatten_bags(bags: Iterable[Any], as_ids: Callable[[Any], _Array]) -> tuple[_Array, _Array]: ...
