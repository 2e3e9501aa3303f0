"""CuPy's arrays and PyTorch's tensors. A library is touched only once the caller has loaded it."""

import contextlib
import functools
import importlib
import sys
from typing import Any

import numpy as np

from .arrays import WIDEST_ACCESS, DeviceArray, DType, Layout, Library, Shape


class CuPy:
    name = "CuPy array"

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        self._layout = functools.lru_cache(4096)(Layout)

    def describe(self, op: str, name: str, value: Any) -> DeviceArray:
        memory = value.data
        layout = self._layout(value.shape, value.strides, value.dtype, memory.ptr % WIDEST_ACCESS)
        return DeviceArray(value, self, memory.device_id, memory.ptr, layout)

    def allocate(self, shape: Shape, dtype: DType, device: int) -> tuple[Any, int]:
        if device != self._cupy.cuda.runtime.getDevice():
            with self._cupy.cuda.Device(device):
                return self.allocate(shape, dtype, device)
        array = self._cupy.ndarray(shape, dtype)
        return array, array.data.ptr

    def current_stream(self, device: int) -> int:
        return self._cupy.cuda.get_current_stream(device).ptr  # type: ignore[no-any-return]

    def numpy_dtype(self, dtype: Any) -> Any:
        return dtype

    def note_write(self, value: Any) -> None:
        pass


class Torch:
    name = "PyTorch tensor"

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._layout = functools.lru_cache(4096)(self._new_layout)
        self._device = functools.cache(functools.partial(torch.device, "cuda"))
        with contextlib.suppress(ImportError):
            importlib.import_module("ml_dtypes")  # It teaches NumPy names such as bfloat16.
        dtypes = {value for value in vars(torch).values() if type(value) is torch.dtype}
        self._to_numpy = {dtype: _equivalent(dtype) for dtype in dtypes}
        self._from_numpy = {ours: theirs for theirs, ours in self._to_numpy.items()}

    def describe(self, op: str, name: str, value: Any) -> DeviceArray | None:
        if not value.is_cuda:
            return None
        if value.requires_grad:
            raise TypeError(f"{op}: {name} requires grad, which would be lost; detach it")
        if value.layout is not self._torch.strided or value.is_nested or value.is_quantized:
            raise TypeError(f"{op}: {name} is sparse, nested or quantised; it must be dense")
        if value.is_conj() or value.is_neg():
            raise TypeError(f"{op}: {name} is a lazy view; call resolve_conj and resolve_neg")
        address = value.data_ptr()
        layout = self._layout(value.shape, value.stride(), value.dtype, address % WIDEST_ACCESS)
        return DeviceArray(value, self, value.get_device(), address, layout)

    def _new_layout(self, shape: Shape, strides: Shape, dtype: Any, misalignment: int) -> Layout:
        in_bytes = tuple(stride * dtype.itemsize for stride in strides)
        return Layout(tuple(shape), in_bytes, self._to_numpy[dtype], misalignment)

    def allocate(self, shape: Shape, dtype: DType, device: int) -> tuple[Any, int]:
        theirs, where = self._from_numpy[dtype], self._device(device)
        try:
            tensor = self._torch.empty(shape, dtype=theirs, device=where)
        except RuntimeError as error:
            if "out of memory" in str(error):
                raise MemoryError from error
            raise
        return tensor, tensor.data_ptr()

    def current_stream(self, device: int) -> int:
        # What Triton's launcher calls. The public function builds an object each time.
        return self._torch._C._cuda_getCurrentRawStream(device)  # type: ignore[no-any-return]

    def numpy_dtype(self, dtype: Any) -> Any:
        return self._to_numpy[dtype] if type(dtype) is self._torch.dtype else dtype

    def note_write(self, value: Any) -> None:
        self._torch.autograd.graph.increment_version(value)


def _equivalent(torch_dtype: Any) -> DType:
    """NumPy's dtype of the same name, or else an opaque record that bears the name."""
    name = str(torch_dtype).removeprefix("torch.")
    try:
        return np.dtype(name)
    except TypeError:
        record = type(name, (np.void,), {"__module__": "torch"})
        opaque: DType = np.dtype((record, [(name, f"V{torch_dtype.itemsize}")]))
        return opaque


@functools.cache
def _adapter(module: str) -> Library:
    return (CuPy if module == "cupy" else Torch)(sys.modules[module])


@functools.lru_cache(256)
def library_of(kind: type) -> Library | None:
    """The library whose arrays are of this type, if they can be on a GPU."""
    for module, name in (("cupy", "ndarray"), ("torch", "Tensor")):
        if issubclass(kind, getattr(sys.modules.get(module), name, ())):
            return _adapter(module)
    return None
