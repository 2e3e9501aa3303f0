cimport cykernels._runtime.numpy_api as cnp


cpdef gpu_of_object(value)
cdef gpu_module(op, name)


cdef inline gpu_of(value):
    """The device of a PyTorch tensor that is on a GPU, or else None."""
    return None if cnp.PyArray_CheckExact(value) else gpu_of_object(value)


cdef inline for_checks(op, name, value, gpu):
    """An argument as the CPU's checks take it. In a call on a GPU, a tensor needs a stand-in."""
    return value if gpu is None else gpu_module(op, "arguments").stand_in(op, name, value, gpu)


cdef inline to_gpu(op, value, cnp.ndarray checked, gpu):
    """An argument as a tensor on `gpu`, given the array that its checks returned."""
    return gpu_module(op, "arguments").to_gpu(value, checked, gpu)
