"""Whether a call runs on a GPU. Only such a call imports `_gpu`, and with it Triton."""

import sys
from importlib import import_module

from cykernels._inputs import tensors

cdef dict MODULES = sys.modules


cpdef gpu_of_object(value):
    torch = MODULES.get("torch")
    if torch is None or not isinstance(value, getattr(torch, "Tensor", ())):
        return None
    return value.device if tensors.is_on_gpu(value) else None


cdef gpu_module(op, name):
    try:
        return import_module(f"cykernels._gpu.{name}")
    except ModuleNotFoundError as error:
        raise TypeError(f"{op}: tensors on a GPU need {error.name}; install cykernels[gpu]")
