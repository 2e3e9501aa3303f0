"""Who owns an array's memory, and so who else may change it."""

cimport cykernels._runtime.numpy_api as cnp

from mmap import mmap


cdef owner_of(cnp.ndarray array):
    """The array that allocated the memory, or the first object under it that is no array."""
    owner = <object>array
    while cnp.PyArray_Check(owner) and cnp.PyArray_BASE(owner) not in (NULL, <void *>None):
        owner = <object>cnp.PyArray_BASE(owner)
    return owner


cpdef bint is_on_heap(cnp.ndarray array) except -1:
    """Whether the memory is known to be this process's own, at no other address."""
    owner = owner_of(array)
    if type(owner) is memoryview:
        return type(owner.obj) is bytearray
    return cnp.PyArray_Check(owner) or type(owner) in (bytes, bytearray)


def is_mapped_read_only(cnp.ndarray array):
    owner = owner_of(array)
    owner = owner.obj if type(owner) is memoryview else owner
    return isinstance(owner, mmap) and memoryview(owner).readonly
