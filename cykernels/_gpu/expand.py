"""expand on a GPU."""

from typing import Any

from torch import Tensor

from .gather import gather
from .results import deliver, result_for
from .tiles import Sizes, broadcast_strides


def expand(op: str, x: Tensor, shape: Sizes, out: Any) -> Tensor:
    result = result_for(op, out, shape, x.dtype, x.device, (x,))
    gather(x, broadcast_strides(x, len(shape)), result)
    return deliver(result, out)
