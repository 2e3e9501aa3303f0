"""index_sample on a GPU."""

from typing import Any

from torch import Tensor

from .gather import Ids, gather_checked
from .results import deliver, result_for
from .tiles import Sizes, broadcast_strides


def index_sample(x: Tensor, index: Tensor, axis: int, shape: Sizes, out: Any) -> Tensor:
    op = "index_sample"
    result = result_for(op, out, shape, x.dtype, x.device, (x, index))
    picks = Ids(op, "index", index, broadcast_strides(index, x.ndim), x.shape[axis], x.stride(axis))
    strides = broadcast_strides(x, x.ndim)
    gather_checked(x, (*strides[:axis], 0, *strides[axis + 1 :]), picks, result, result is out)
    return deliver(result, out)
