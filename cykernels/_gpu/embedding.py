"""embedding on a GPU."""

from typing import Any

from torch import Tensor

from .._inputs.arguments import DType
from .arguments import torch_dtype
from .gather import Ids, gather_checked
from .results import deliver, result_for
from .tiles import Sizes


def embedding(
    op: str,
    ids: Tensor,
    shape: Sizes,
    weight: Tensor,
    padding: int | None,
    dtype: DType | None,
    out: Any,
) -> Tensor:
    """The result has `shape`, which may leave out the ids' last axis, and then a row's shape."""
    (n_rows, *row_shape), (step, *row_strides) = weight.shape, weight.stride()
    result_dtype = weight.dtype if dtype is None else torch_dtype(dtype)
    result = result_for(op, out, (*shape, *row_shape), result_dtype, weight.device, (ids, weight))
    ids_strides = ids.stride()[: len(shape)] + (0,) * len(row_shape)
    picks = Ids(op, "ids", ids, ids_strides, n_rows, step, padding)
    gather_checked(weight, (0,) * len(shape) + tuple(row_strides), picks, result, result is out)
    return deliver(result, out)
