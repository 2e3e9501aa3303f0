"""Arrays in cached memory. NumPy's allocator hook (NEP 49) leaves them owning their data."""

from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_INCREF
from libc.string cimport memcpy, memset, strcpy

cimport cykernels._runtime.numpy_api as cnp
from cykernels._runtime.buffers cimport MIN_CACHED_BYTES, allocate, deallocate, size_of

from cykernels._runtime.errors import no_room


cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyDataMemAllocator:
        void *(*malloc)(void *, size_t) noexcept nogil
        void *(*calloc)(void *, size_t, size_t) noexcept nogil
        void *(*realloc)(void *, void *, size_t) noexcept nogil
        void (*free)(void *, void *, size_t) noexcept nogil

    ctypedef struct PyDataMem_Handler:
        char name[127]
        unsigned char version
        PyDataMemAllocator allocator

    int PyArray_ImportNumPyAPI() except -1
    object PyDataMem_SetHandler(object handler)
    object PyArray_Empty(int ndim, cnp.npy_intp *shape, cnp.dtype dtype, int fortran)

PyArray_ImportNumPyAPI()


cdef void *numpy_malloc(void *_context, size_t size) noexcept nogil:
    return allocate(size)


cdef void *numpy_calloc(void *_context, size_t count, size_t itemsize) noexcept nogil:
    cdef void *data = allocate(count * itemsize)
    return memset(data, 0, count * itemsize) if data else NULL


cdef void *numpy_realloc(void *_context, void *old, size_t size) noexcept nogil:
    cdef void *data = allocate(size)
    if data and old:
        memcpy(data, old, min(size, size_of(old)))
        deallocate(old)
    return data


cdef void numpy_free(void *_context, void *data, size_t _size) noexcept nogil:
    deallocate(data)


cdef PyDataMem_Handler handler
strcpy(handler.name, "cykernels")
handler.version = 1
handler.allocator = PyDataMemAllocator(numpy_malloc, numpy_calloc, numpy_realloc, numpy_free)
cdef object handler_capsule = PyCapsule_New(&handler, "mem_handler", NULL)


cpdef cnp.ndarray empty(tuple shape, cnp.dtype dtype):
    """An uninitialised C-ordered array, from the cache if it is large."""
    cdef cnp.npy_intp sizes[64]
    cdef double n_bytes = dtype.itemsize
    cdef Py_ssize_t axis
    if len(shape) > 64:
        raise ValueError("an array has at most 64 dimensions")
    for axis in range(len(shape)):
        sizes[axis] = shape[axis]
        n_bytes *= sizes[axis]
    Py_INCREF(dtype)  # PyArray_Empty takes it over.
    if n_bytes < MIN_CACHED_BYTES:
        return PyArray_Empty(len(shape), sizes, dtype, False)
    previous = PyDataMem_SetHandler(handler_capsule)
    try:
        return PyArray_Empty(len(shape), sizes, dtype, False)
    except MemoryError:
        raise no_room(f"an array of shape {shape}, dtype {dtype}") from None
    finally:
        PyDataMem_SetHandler(previous)


cpdef cnp.ndarray copy_as(cnp.ndarray array, cnp.dtype dtype):
    """astype() into C order, with an error that names the op if there is no room."""
    try:
        return array.astype(dtype, "C")
    except MemoryError:
        shape = (<object>array).shape
        raise no_room(f"a copy of an input, of shape {shape} and dtype {dtype}") from None
