"""Other libraries' tensors as NumPy arrays. Nothing here imports one of those libraries."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray


def is_instance(value: Any, module: str, name: str) -> bool:
    """Whether `value` is a `module.name`. It cannot be one unless the module is loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def import_tensor(op: str, name: str, tensor: Any) -> NDArray[Any]:
    """An array on the memory of an object that has `__dlpack__`, or else a read-only copy."""
    try:
        if is_instance(tensor, "torch", "Tensor"):
            return _from_torch(tensor)
        if is_instance(tensor, "jax", "Array"):
            return _from_jax(tensor)
        if is_instance(tensor, "pyarrow", "Array"):  # DLPack lacks Arrow's packed bools.
            return np.asarray(tensor)
        # Not asarray, which would give the bits of Paddle's bfloat16 as integers.
        return np.from_dlpack(tensor)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise TypeError(
            f"{op}: NumPy cannot import {name} ({error}); a tensor must be dense, detached, "
            "on the CPU, and of a dtype that NumPy has"
        ) from error


def import_item(op: str, name: str, tensor: Any) -> Any:
    """A tensor in a list, made fit for asarray.

    A list is copied anyway, so its items may be whatever their library lets NumPy copy.
    """
    if is_instance(tensor, "paddle", "Tensor"):  # asarray reads its bfloat16 as integers.
        return import_tensor(op, name, tensor.detach().cpu())
    if is_instance(tensor, "torch", "Tensor") or not hasattr(tensor, "__array__"):
        return import_tensor(op, name, tensor)
    return tensor


def _from_torch(tensor: Any) -> NDArray[Any]:
    # Through DLPack, because Tensor.numpy() would forbid resizing the tensor ever after.
    torch = sys.modules["torch"]
    # DLPack exports the memory alone, which for these lacks a pending sign or does not exist.
    if is_lazy := tensor.is_neg() or tensor.is_conj() or not tensor.data_ptr():
        tensor = tensor.clone()
    array: NDArray[Any]
    if tensor.dtype is torch.bfloat16 and not tensor.requires_grad:  # The view would hide that.
        try:
            from ml_dtypes import bfloat16
        except ImportError:
            raise TypeError("install ml_dtypes, which adds bfloat16 to NumPy") from None
        array = np.from_dlpack(tensor.view(torch.int16)).view(bfloat16)
    else:
        array = np.from_dlpack(tensor)
    if is_lazy and array.size:
        array.flags.writeable = False
    return array


def _from_jax(array: Any) -> NDArray[Any]:
    # asarray reads bfloat16 and joins shards, but would also fetch from an accelerator.
    for device in array.devices():
        if device.platform != "cpu":
            raise BufferError(f"it is on {device}")
    return np.asarray(array)
