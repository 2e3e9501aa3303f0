cimport cython
from libc.stdint cimport uintptr_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._runtime.system cimport Mutex


cdef struct Span:
    uintptr_t start, end


@cython.final
@cython.no_gc
cdef class MemoryLock:
    cdef Span span
    cdef bint may_be_mapped  # Then the same memory may also lie at other addresses.
    cdef bint is_held
    cdef unsigned long thread, generation
    cdef Mutex in_queue  # Locked for as long as it is there, so that others can wait for it.

    cdef bint conflicts_with(self, MemoryLock other) noexcept
    cdef MemoryLock take_or_find_blocker(self)


cpdef MemoryLock lock_array(cnp.ndarray array)
cpdef MemoryLock lock_object(owner)
cdef bint may_overlap(cnp.ndarray array, cnp.ndarray other) noexcept
