"""Run a call that is written for NumPy arrays on CuPy's or PyTorch's, with the same layouts."""

import ctypes
import functools
import importlib
import inspect

import numpy as np
import pytest
from numpy.lib.array_utils import byte_bounds

import cykernels
from cykernels import LoDTensor, QuantizedTable


@functools.cache
def why_no_gpu(library):
    try:
        importlib.import_module("cupy").cuda.runtime.getDeviceCount()
        if library == "torch":
            importlib.import_module("torch").zeros(1, device="cuda")
    except (ImportError, RuntimeError, AssertionError) as error:
        return f"needs {library} and an NVIDIA GPU: {error}"
    return None


def on_gpu(library):
    if reason := why_no_gpu(library):
        pytest.skip(reason)
    return {"cupy": CuPyMirror, "torch": TorchMirror}[library]()


def _root(array):
    return _root(array.base) if isinstance(array.base, np.ndarray) else array


class Mirror:
    """Offers the ops. Each call copies whole buffers over, so gaps and overlaps are kept."""

    def __getattr__(self, name):
        function = getattr(cykernels, name)

        @functools.wraps(function)
        def mirrored(*args, **kwargs):
            arguments = inspect.signature(function).bind(*args, **kwargs).arguments
            lod = getattr(arguments.get("ids"), "lod", None)
            return self.call(function, {k: _as_host(k, v) for k, v in arguments.items()}, lod)

        return mirrored

    def call(self, function, arguments, lod):
        arrays = {k: v for k, v in arguments.items() if type(v) is np.ndarray and v.dtype.isnative}
        if not all(map(self.can_hold, arrays.values())):
            return CuPyMirror().call(function, arguments, lod)
        spans = {key: byte_bounds(_root(array)) for key, array in arrays.items()}
        # The copy starts as far past a 256-byte boundary, and ends where its allocation does.
        before = {(a, b): bytes(a % 256) + ctypes.string_at(a, b - a) for a, b in spans.values()}
        buffers = {span: self.to_gpu(np.frombuffer(data, "u1")) for span, data in before.items()}
        moved = dict(arguments)
        for key, array in arrays.items():
            offset = array.ctypes.data - spans[key][0] // 256 * 256 if array.size else 0
            # Only a broadcast view is read-only on a GPU.
            strides = array.strides if key != "out" or array.flags.writeable else (0,) * array.ndim
            moved[key] = self.view(buffers[spans[key]], offset, array.shape, strides, array.dtype)
        if lod is not None:
            moved["ids"] = LoDTensor(moved["ids"], lod)
        try:
            result = function(**moved)
        finally:
            for (start, end), buffer in buffers.items():
                after = self.to_host(buffer).tobytes()
                if (start, end) == spans.get("out"):
                    ctypes.memmove(start, after[start % 256 :], end - start)
                else:
                    assert after == before[start, end], "an input has changed"

        rows = result if lod is None else result.data
        lead = "weight" if "weight" in arrays else "x"
        if "out" in arrays:
            assert rows is moved["out"]
            rows = arrays["out"]
        else:
            assert type(rows) is type(moved[lead])
            same_dtype = rows.dtype == moved[lead].dtype
            rows = self.to_host(rows, scribble=True)
            rows = rows.view(arrays[lead].dtype) if same_dtype else rows
        return rows if lod is None else LoDTensor(rows, result.lod)

    def to_gpu(self, array):
        raw = self.upload(np.frombuffer(array.tobytes() or b"\0", np.uint8).copy())
        dense = np.empty(array.shape, array.dtype).strides
        return self.view(raw, 0, array.shape, dense, array.dtype)

    def to_host(self, array, scribble=False):
        result = np.empty(tuple(array.shape), self.numpy_dtype(array))
        if result.size:
            raw = self.raw(array)
            result.reshape(-1).view(np.uint8)[:] = self.download(raw)
            if scribble:  # or the pool would hand the next call a buffer with the right answer
                raw[:] = 0x5A
        return result


def _as_host(key, value):
    """Return an argument as the ndarray to copy over, or as it is to be passed."""
    if isinstance(value, QuantizedTable):
        return value.dequantize()
    if isinstance(value, LoDTensor):
        value = value.data
    if key in ("x", "weight") or (key != "out" and type(value) is np.ndarray):
        value = np.asarray(value)
        return value if value.dtype.isnative else value.astype(value.dtype.newbyteorder("="))
    return value


class CuPyMirror(Mirror):
    def __init__(self):
        self.module = importlib.import_module("cupy")
        self.upload, self.download = self.module.asarray, self.module.asnumpy

    def can_hold(self, array):
        return True

    def view(self, buffer, offset, shape, strides, dtype):
        if dtype.kind in "SUMm" or dtype.names:  # A record of bytes stands in for what CuPy lacks.
            dtype = np.dtype([(f"byte{i}", "u1") for i in range(dtype.itemsize)])
        return self.module.ndarray(shape, dtype, buffer.data + offset, strides)

    def numpy_dtype(self, array):
        return array.dtype

    def raw(self, array):
        assert array.flags.c_contiguous
        return self.module.ndarray(array.nbytes, np.uint8, array.data)


class TorchMirror(Mirror):
    """Calls with dtypes or strides that a tensor cannot have go through CuPy instead."""

    def __init__(self):
        self.module = importlib.import_module("torch")

    def upload(self, array):
        return self.module.from_numpy(array).cuda()

    def download(self, tensor):
        return tensor.cpu().numpy()

    def can_hold(self, array):
        steps = (array.ctypes.data, *array.strides)
        whole = all(step >= 0 and step % array.itemsize == 0 for step in steps)
        return whole and hasattr(self.module, array.dtype.name)

    def view(self, buffer, offset, shape, strides, dtype):
        tensor = self.module.empty(0, dtype=getattr(self.module, dtype.name), device="cuda")
        offset, *strides = (step // dtype.itemsize for step in (offset, *strides))
        return tensor.set_(buffer.untyped_storage(), offset, shape, strides)

    def numpy_dtype(self, tensor):
        return np.dtype(str(tensor.dtype).removeprefix("torch."))

    def raw(self, tensor):
        assert tensor.is_contiguous()
        return tensor.as_strided((tensor.numel(),), (1,)).view(self.module.uint8)
