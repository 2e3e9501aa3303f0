"""The arguments of a call on a GPU: stand-ins for the CPU's checks, and then tensors."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._inputs.arguments import Array, DType, native_float
from .._inputs.tensors import require_memory

_COPIED = (list, tuple, range, int, float, np.generic)
_ONE_ELEMENT = bytearray(16)


def stand_in(op: str, name: str, value: Any, device: torch.device) -> Any:
    """An array with a tensor's shape and dtype, and none of its values. A list stands as it is."""
    if isinstance(value, _COPIED):
        return value
    if not isinstance(value, Tensor) or value.device != device:
        found = f"on {value.device}" if isinstance(value, Tensor) else f"a {type(value).__name__}"
        raise TypeError(
            f"{op}: {name} is {found}, but the table or x is on {device}; it must be a PyTorch "
            "tensor on the same device"
        )
    try:
        if value.requires_grad or value.is_quantized:
            raise BufferError("it requires grad" if value.requires_grad else "it is quantised")
        if not value._is_zerotensor():
            require_memory(value)
        return np.ndarray(value.shape, numpy_dtype(value.dtype), _ONE_ELEMENT, 0, (0,) * value.ndim)
    except (BufferError, RuntimeError, ValueError) as error:
        raise TypeError(
            f"{op}: cannot use {name} ({error}); a tensor must be dense and detached"
        ) from error


def to_gpu(value: Any, checked: Array, device: torch.device) -> Tensor:
    """A tensor whose memory holds the values. A list is copied from `checked`, its array."""
    if isinstance(value, Tensor):
        return value.clone() if is_lazy(value) else value
    # PyTorch imports neither NumPy's bfloat16 nor bytes that are swapped.
    dtype = checked.dtype.name if native_float(checked.dtype) is None else "float64"
    return torch.from_numpy(checked.astype(dtype, order="C").view(dtype)).to(device)


def is_lazy(tensor: Tensor) -> bool:
    """Whether its memory lacks a pending sign, or does not exist."""
    return bool(tensor.is_neg() or tensor.is_conj() or tensor._is_zerotensor())


@functools.cache
def numpy_dtype(dtype: torch.dtype) -> DType:
    """For a dtype that NumPy lacks, a record of its name and size."""
    name = str(dtype).removeprefix("torch.")
    return np.dtype(name if name in np.sctypeDict else [(name, f"V{dtype.itemsize}")])


@functools.cache
def torch_dtype(dtype: DType) -> torch.dtype:
    return getattr(torch, dtype.name)
