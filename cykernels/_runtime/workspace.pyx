"""The buffers that a kernel's threads work in."""

cimport cython
from libc.stdint cimport int64_t

from cykernels._runtime.buffers cimport allocate, deallocate
from cykernels._runtime.red_zones cimport RED_ZONE, add_red_zone

from cykernels._runtime.errors import no_room

cdef enum:
    SKEW = 320  # Keeps buffers from lying a multiple of 4096 bytes apart, which stalls loads.


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Workspace:
    def __getbuffer__(self, Py_buffer *buffer, int _flags):
        buffer.obj, buffer.buf, buffer.len = self, self.data, self.shape[0] * self.strides[0]
        buffer.format, buffer.itemsize = <char *>self.format, self.strides[2]
        buffer.ndim, buffer.shape, buffer.strides = 3, self.shape, self.strides
        buffer.readonly, buffer.suboffsets, buffer.internal = False, NULL, NULL

    def __dealloc__(self):
        deallocate(self.data)


cdef Workspace new_workspace(
    int64_t n_threads, int64_t n_buffers, int64_t length, int64_t itemsize, bint integers=False
):
    """Uninitialised floats or integers, of shape (n_threads, n_buffers, `length` or a few more)."""
    cdef Workspace space = Workspace.__new__(Workspace)
    cdef int64_t used = length * itemsize, i
    cdef int64_t stride = (used + 63) // 64 * 64 + RED_ZONE + (SKEW if used >= 4096 else 0)
    if <double>n_threads * n_buffers * length < 1e17:
        space.data = <char *>allocate(n_threads * n_buffers * stride)
    if not space.data:
        raise no_room(f"{n_threads * n_buffers} buffers of {length} numbers")
    for i in range(n_threads * n_buffers if RED_ZONE else 0):
        add_red_zone(space.data + i * stride + used)
    if integers:
        space.format = "i" if itemsize == 4 else "q"
    else:
        space.format = "f" if itemsize == 4 else "d"
    space.shape = [n_threads, n_buffers, stride // itemsize]
    space.strides = [n_buffers * stride, stride, itemsize]
    return space
