"""Run a call that is written for NumPy arrays on PyTorch's tensors, through the GPU kernels."""

import functools
import inspect
import os

import numpy as np
import pytest
from harness import SETTINGS
from numpy.lib.array_utils import byte_bounds

import cykernels
from cykernels import LoDTensor
from cykernels._inputs import tensors

GPUS = [
    pytest.param("gpu", marks=pytest.mark.gpu),
    pytest.param(
        "interpreter",
        marks=[
            pytest.mark.interpreter,
            # The interpreter computes with NumPy, which warns of NaN and infinity.
            pytest.mark.filterwarnings("ignore::RuntimeWarning"),
        ],
    ),
]


def open_gpu(kind, monkeypatch):
    """Return a real GPU, or Triton's interpreter with CPU tensors counted as on a GPU."""
    # Triton reads the variable as it is imported, so one process cannot do both.
    if (os.environ.get("TRITON_INTERPRET") == "1") != (kind == "interpreter"):
        pytest.skip("set TRITON_INTERPRET=1 for the interpreter, and only for it")
    import torch

    if kind == "interpreter":
        monkeypatch.setattr(tensors, "is_on_gpu", lambda tensor: True)
        # Each program takes the interpreter milliseconds, and a small call has one for each row.
        monkeypatch.setattr("cykernels._gpu.tiles.SMALL_CALL", 8192)
    elif not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return Gpu(torch, "cuda" if kind == "gpu" else "cpu")


class Gpu:
    """Offers the ops, which move their arguments to the device and their result back."""

    def __init__(self, torch, device):
        self.torch, self.device = torch, device

    def __getattr__(self, name):
        function = getattr(cykernels, name)

        @functools.wraps(function)
        def on_device(*args, **kwargs):
            return self.call(function, inspect.signature(function).bind(*args, **kwargs).arguments)

        on_device.settings = SETTINGS[:1]  # The CPU's targets and threads play no part.
        return on_device

    def call(self, function, arguments):
        moved = {key: self.argument(key, value) for key, value in arguments.items()}
        out = arguments.get("out")
        try:
            result = function(**moved)
        finally:
            if out is not None:
                out[...] = self.array(moved["out"])
        if out is not None:
            assert result is moved["out"]
            return out
        rows = result.data if isinstance(result, LoDTensor) else result
        assert rows.device == moved["x" if "x" in moved else "weight"].device
        assert rows.is_contiguous()
        array = self.array(rows)
        rows.reshape(-1).view(self.torch.uint8)[:] = 0x5A  # or the next result may start out right
        return LoDTensor(array, result.lod) if isinstance(result, LoDTensor) else array

    def argument(self, key, value):
        if isinstance(value, LoDTensor):
            return LoDTensor(self.tensor(value.data), value.lod)
        is_array = key in ("x", "weight") or isinstance(value, np.ndarray)
        return self.tensor(np.asarray(value)) if is_array else value

    def tensor(self, array):
        """Return a copy with the same strides, as far from a 16-byte boundary."""
        if not hasattr(self.torch, array.dtype.name):
            pytest.skip(f"PyTorch has no {array.dtype}")
        size, dtype = array.itemsize, getattr(self.torch, array.dtype.name)
        if not array.size:
            return self.torch.empty(array.shape, dtype=dtype, device=self.device)
        start, end = byte_bounds(array)
        memory = np.full(start % 16 + end - start, 0x5A, np.uint8)
        np.ndarray(array.shape, array.dtype, memory, start % 16, array.strides)[...] = array
        flat = self.torch.tensor(memory, device=self.device).view(dtype)
        return flat.as_strided(array.shape, [n // size for n in array.strides], start % 16 // size)

    def array(self, tensor):
        flat = self.torch.empty(tensor.numel(), dtype=tensor.dtype)
        flat.view(tensor.shape).copy_(tensor)
        dtype = np.dtype(str(tensor.dtype).removeprefix("torch."))
        return flat.view(self.torch.uint8).numpy().view(dtype).reshape(tensor.shape).copy()
