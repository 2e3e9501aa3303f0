from typing import Any

from .._inputs.arguments import Array
from .._inputs.lod import LoDTensor

def lookup_table(op: str, *arguments: Any, replaces_last: bool) -> Array | LoDTensor: ...
