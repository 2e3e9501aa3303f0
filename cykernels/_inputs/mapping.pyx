"""Arrays on memory maps."""

cimport numpy as cnp

from mmap import mmap

cnp.import_array()


cdef mapping_of(cnp.ndarray array):
    """The `mmap` that an array is a view of, or None."""
    owner = <object>array
    while owner is not None and not isinstance(owner, mmap):
        if cnp.PyArray_Check(owner):
            owner = cnp.get_array_base(owner)
        else:
            owner = owner.obj if type(owner) is memoryview else None
    return owner


def is_mapped_read_only(cnp.ndarray array):
    mapping = mapping_of(array)
    return mapping is not None and memoryview(mapping).readonly
