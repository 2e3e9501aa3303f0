"""Other libraries' tensors and columns as NumPy arrays. Nothing here imports those libraries."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

_GPU_OPS = (
    *("embedding", "lookup_table", "lookup_table_v2", "index_sample"),
    *("expand", "expand_as", "expand_as_v2", "softmax", "log_softmax"),
)


def is_instance(value: Any, module: str, name: str) -> bool:
    """Whether `value` is a `module.name`. It cannot be one unless the module is loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def to_numpy(value: Any) -> NDArray[Any]:
    """`numpy.asarray`, mended where it loses nulls, numeric dtypes or the shape of tensors."""
    if is_instance(value, "pyarrow", "Table") and value.num_columns:
        return np.column_stack([to_numpy(column) for column in value.columns])
    if is_column_of_tensors(value):
        return _stack_tensors(to_arrow(value))
    if is_instance(value, "pyarrow", "ChunkedArray") and value.null_count:
        return np.concatenate([np.asarray(chunk) for chunk in value.chunks])
    if is_instance(value, "pandas", "DataFrame"):
        dtypes = set(value.dtypes)
        if len(dtypes) > 1 or not all(isinstance(dtype, np.dtype) for dtype in dtypes):
            return np.stack([np.asarray(column) for _, column in value.items()]).T
    return np.asarray(value)


def to_arrow(column: Any) -> Any:
    """The Arrow column that a pandas or polars series wraps. Anything else stays as it is."""
    dtype = getattr(column, "dtype", None)
    if is_instance(dtype, "pandas", "ArrowDtype"):
        return sys.modules["pyarrow"].array(column)
    return column.to_arrow() if is_instance(dtype, "polars", "Extension") else column


def is_column_of_tensors(column: Any) -> bool:
    """Whether `column` has Arrow's fixed-shape tensors, and they are not just vectors."""
    kind: Any = getattr(to_arrow(column), "type", None)
    return is_instance(kind, "pyarrow", "FixedShapeTensorType") and len(kind.shape) != 1


def _stack_tensors(column: Any) -> NDArray[Any]:
    # Not to_numpy_ndarray(), which reads whatever lies under a null.
    if column.null_count:
        raise ValueError(f"row {column.is_null().index(True).as_py()} is null")
    chunks = getattr(column, "chunks", [column]) or [column.combine_chunks()]
    parts = [np.asarray(chunk.storage.flatten()) for chunk in chunks]
    numbers = np.concatenate(parts) if parts[1:] else parts[0]
    order = column.type.permutation or range(len(column.type.shape))
    return numbers.reshape(len(column), *column.type.shape).transpose(0, *(i + 1 for i in order))


def is_tensor(value: Any) -> bool:
    # Arrow has __dlpack__ too, but not for packed bools or nulls, and its arrays cannot change.
    return hasattr(value, "__dlpack__") and not is_instance(value, "pyarrow", "Array")


def is_on_gpu(tensor: Any) -> bool:
    """For a tensor of PyTorch, which calls AMD's GPUs "cuda" too."""
    return bool(tensor.is_cuda)


def not_on_cpu_error(op: str, name: str, tensor: Any) -> TypeError:
    if op in _GPU_OPS:
        rule = "the table or x is not a tensor on a GPU; they must be on the same device"
    else:
        rule = f"{op} has no GPU kernel; copy it to the CPU with .cpu()"
    return TypeError(f"{op}: {name} is on {tensor.device}, but {rule}")


def import_tensor(op: str, name: str, tensor: Any) -> NDArray[Any]:
    """An array on the memory of an object that has `__dlpack__`, or else a read-only copy."""
    try:
        if is_instance(tensor, "torch", "Tensor"):
            return _from_torch(tensor)
        if is_instance(tensor, "jax", "Array"):
            return _from_jax(tensor)
        # Not asarray, which would give the bits of Paddle's bfloat16 as integers.
        return np.from_dlpack(tensor)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        if is_instance(tensor, "torch", "Tensor") and is_on_gpu(tensor):
            raise not_on_cpu_error(op, name, tensor) from None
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
    if is_instance(tensor, "torch", "Tensor") and is_on_gpu(tensor):
        raise TypeError(f"{op}: {name} is on {tensor.device}; a list is read on the CPU only")
    if is_instance(tensor, "torch", "Tensor") or not hasattr(tensor, "__array__"):
        return import_tensor(op, name, tensor)
    return tensor


def note_update(tensor: Any) -> None:
    """Tell a tensor's library that it changes, so that a pending backward pass refuses it."""
    if isinstance(tensor, np.ndarray):
        return
    if is_instance(tensor, "torch", "Tensor"):
        sys.modules["torch"].autograd.graph.increment_version(tensor)
    elif is_instance(tensor, "paddle", "Tensor"):
        tensor._bump_inplace_version()


def span_in_bytes(tensor: Any) -> int:
    """From the start of a PyTorch tensor's first element to the end of its last."""
    if tensor.is_contiguous():
        return int(tensor.nbytes)
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return int((1 + sum([(size - 1) * stride for size, stride in steps])) * tensor.itemsize)


def require_memory(tensor: Any) -> None:
    """DLPack exports an address even for a wrapper of other tensors, or for freed storage."""
    try:
        storage = tensor.untyped_storage()
        address = storage.device.type != "meta" and storage.data_ptr()
    except RuntimeError:
        raise BufferError("it has no memory of its own") from None
    end = tensor.storage_offset() * tensor.itemsize + span_in_bytes(tensor)
    if tensor.numel() and not (address and end <= storage.nbytes()):
        raise BufferError("it has no memory for its elements")


def _from_torch(tensor: Any) -> NDArray[Any]:
    # Through DLPack, because Tensor.numpy() would forbid resizing the tensor ever after.
    torch = sys.modules["torch"]
    if not (is_zeros := tensor._is_zerotensor()):
        require_memory(tensor)
    # DLPack exports the memory alone, which for these lacks a pending sign or does not exist.
    if is_lazy := is_zeros or tensor.is_neg() or tensor.is_conj():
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
