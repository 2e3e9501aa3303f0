"""Locks on ranges of memory, so that updates of one table take turns and those of others need not.

Views and tensors on the same memory have no object in common, so the lock goes by address.
Locks that overlap are granted in the order of asking. A thread may nest them, as it does when a
signal handler saves a checkpoint.
"""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident
from libc.stdint cimport UINTPTR_MAX, uintptr_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.owners cimport is_on_heap
from cykernels._runtime.system cimport at_fork, init_mutex, lock, unlock

import os
import threading

cdef list queue = []  # The locks that are held or waited for.
cdef unsigned long n_forks = 0  # Between the first process and this one.


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class MemoryLock:
    """For one `with` statement."""

    def __enter__(self):
        self.thread, self.generation = PyThread_get_thread_ident(), n_forks
        init_mutex(&self.in_queue)
        lock(&self.in_queue)
        with cython.critical_section(queue):
            queue.append(self)
        cdef MemoryLock blocker
        while (blocker := self.take_or_find_blocker()) is not None:
            with nogil:
                lock(&blocker.in_queue)
                unlock(&blocker.in_queue)

    def __exit__(self, _type, _error, _traceback):
        with cython.critical_section(queue):
            queue.remove(self)
        unlock(&self.in_queue)

    cdef MemoryLock take_or_find_blocker(self):
        cdef MemoryLock other
        cdef bint is_ahead = True  # A nested lock has the place of its thread's first.
        with cython.critical_section(queue):
            for other in queue:
                if other.thread == self.thread and other.generation == n_forks:
                    is_ahead = False
                elif (is_ahead or other.is_held) and self.conflicts_with(other):
                    return other
            self.is_held = True
        return None

    cdef bint conflicts_with(self, MemoryLock other) noexcept:
        if other.generation != n_forks:  # A fork did not copy its thread.
            return False
        return overlap(self.span, other.span) or (self.may_be_mapped and other.may_be_mapped)


cdef inline MemoryLock lock_span(Span span):
    cdef MemoryLock memory = MemoryLock.__new__(MemoryLock)
    memory.span = span
    return memory


cpdef MemoryLock lock_array(cnp.ndarray array):
    memory = lock_span(span_of(array))
    memory.may_be_mapped = not is_on_heap(array)
    return memory


cpdef MemoryLock lock_object(owner):
    return lock_span(Span(<uintptr_t><void *>owner, <uintptr_t><void *>owner + 1))


cdef bint may_overlap(cnp.ndarray array, cnp.ndarray other) noexcept:
    """As `numpy.may_share_memory`, which takes a tenth of a small update's time."""
    return overlap(span_of(array), span_of(other))


cdef inline bint overlap(Span span, Span other) noexcept:
    return span.start < other.end and other.start < span.end


cdef inline Span span_of(cnp.ndarray array) noexcept:
    cdef Span span = Span(<uintptr_t>array.data, <uintptr_t>array.data)
    for axis in range(array.ndim):
        reach = max(array.shape[axis] - 1, 0) * array.strides[axis]
        span.start, span.end = span.start + min(reach, 0), span.end + max(reach, 0)
    span.end += cnp.PyArray_ITEMSIZE(array)
    return span


# A fork locks all memory, so that the child inherits no half-written table. A fork made from C
# skips Python's handlers, and cannot wait, since it holds the GIL that an update needs to end.

cdef object forking = threading.local()


def lock_for_fork():
    forking.memory = lock_span(Span(0, UINTPTR_MAX))
    forking.memory.__enter__()


def unlock_after_fork():
    forking.memory.__exit__(None, None, None)


cdef void count_fork() noexcept nogil:
    global n_forks
    n_forks += 1


at_fork(NULL, NULL, count_fork)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lock_for_fork, after_in_parent=unlock_after_fork, after_in_child=unlock_after_fork
    )
