"""Where a GPU kernel writes, and how that reaches the caller's `out`."""

from typing import Any

import torch
from torch import Tensor

from .._inputs.results import check_gpu_out, no_result_error
from .._inputs.tensors import note_update, span_in_bytes
from .arguments import is_lazy, numpy_dtype, stand_in


def result_for(
    op: str,
    out: Any,
    shape: tuple[int, ...],
    dtype: torch.dtype,
    device: torch.device,
    inputs: tuple[Tensor | None, ...],
) -> Tensor:
    """A tensor that shares nothing with `inputs`: `out` itself if it is one."""
    if out is not None:
        if not isinstance(out, Tensor):
            raise TypeError(
                f"{op}: out is a {type(out).__name__}; it must be a PyTorch tensor on the same "
                f"device as the table or x, {device}"
            )
        array = stand_in(op, "out", out, device)
        strides = None if out.is_contiguous() else tuple(n * out.itemsize for n in out.stride())
        check_gpu_out(op, array, strides, shape, numpy_dtype(dtype))
        if out._is_zerotensor():
            raise ValueError(f"{op}: out is read-only; it must be writable")
        if not is_lazy(out) and not any(x is not None and _may_overlap(out, x) for x in inputs):
            return out
    if len(shape) > 64:
        raise no_result_error(op, shape, numpy_dtype(dtype))
    try:
        return torch.empty(shape, dtype=dtype, device=device)
    except (RuntimeError, TypeError) as error:  # The second is for a size beyond 64 bits.
        raise no_result_error(op, shape, numpy_dtype(dtype)) from error


def deliver(result: Tensor, out: Tensor | None) -> Tensor:
    if out is None:
        return result
    if result is not out:
        return out.copy_(result)
    note_update(out)
    return out


def _may_overlap(a: Tensor, b: Tensor) -> bool:
    return bool(-span_in_bytes(b) < b.data_ptr() - a.data_ptr() < span_in_bytes(a))
