"""Whether a call runs on a GPU. Only such a call imports `_gpu`, and with it Triton."""

from cpython.object cimport PyObject_TypeCheck, PyTypeObject

import functools
import importlib
import sys

from cykernels._inputs import tensors

cdef dict MODULES = sys.modules
cdef object import_module = functools.cache(importlib.import_module)
cdef object tensor_type = None  # torch.Tensor, once something else has imported it.


cpdef gpu_of_object(value):
    global tensor_type
    if tensor_type is None and "torch" in MODULES:
        tensor_type = getattr(MODULES["torch"], "Tensor", None)
    # isinstance() would go through Tensor's metaclass, and slow a small call by a fifth.
    if isinstance(tensor_type, type) and PyObject_TypeCheck(value, <PyTypeObject *>tensor_type):
        return value.device if tensors.is_on_gpu(value) else None
    return None


cdef gpu_module(op, name):
    try:
        return import_module(f"cykernels._gpu.{name}")
    except ModuleNotFoundError as error:
        remedy = "install cykernels[gpu]"
        if error.name == "triton":  # Each build of PyTorch needs its own, so no extra asks for it.
            remedy = "it comes with PyTorch's builds for CUDA and ROCm on Linux"
        raise TypeError(f"{op}: tensors on a GPU need {error.name}; {remedy}")
