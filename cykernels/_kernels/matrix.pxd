cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t, uint64_t

from cykernels._simd.api cimport ck_block, ck_format, ck_grid, ck_target


cdef struct Walk:  # Some of an array's dimensions as one index in C order; the last one first.
    int rank
    int64_t size
    int64_t shape[64]
    int64_t step[64]

cdef struct Patch:  # A stretch of a Walk that two steps describe.
    int64_t offset, rows, cols, row_step, col_step

cdef struct Window:
    int64_t row, rows, col, cols


@cython.final
@cython.no_gc
cdef class Matrix:
    cdef uint8_t[::1] memory
    cdef int64_t origin, itemsize
    cdef Walk major, minor
    cdef ck_format format
    cdef bint swapped, aligned, streamed
    cdef const ck_target *target

    cdef void move_only(self, bint streamed) noexcept
    cdef char *at(self, int64_t offset) noexcept nogil
    cdef ck_grid corner(self, Window window) noexcept nogil
    cdef ck_block view(self, Window window) noexcept nogil
    cdef void transfer(self, Window window, char *dense, bint outward) noexcept nogil
    cdef ck_block read(
        self, Window window, ck_format format, char *buffer, char *spare
    ) noexcept nogil
    cdef void write(self, Window window, ck_format format, char *values, char *spare) noexcept nogil
    cdef ck_block open(self, Window window, ck_format format, char *buffer) noexcept nogil
    cdef void close(
        self, Window window, ck_format format, const ck_block *opened, char *buffer, char *spare
    ) noexcept nogil


cdef Matrix broadcast_matrix(cnp.ndarray array, cnp.ndarray like, uint64_t minor_axes, int still)
cdef Patch patch_at(const Walk *walk, int64_t position, int64_t count) noexcept nogil


cdef inline Matrix matrix(cnp.ndarray array, uint64_t minor_axes):
    return broadcast_matrix(array, array, minor_axes, -1)


cdef inline Matrix flat(cnp.ndarray array):
    """One row that holds every element."""
    return matrix(array, ~(<uint64_t>0))


cdef inline Matrix rows_of(cnp.ndarray array):
    """A row for each run of the last axis."""
    return matrix(array, (<uint64_t>1) << (cnp.PyArray_NDIM(array) - 1))


cdef inline Window stretch(int64_t first, int64_t count) noexcept nogil:
    """Part of a flat matrix."""
    return Window(0, 1, first, count)


cdef inline bint has_plain_rows(Matrix table) noexcept nogil:
    """Whether row i is adjacent elements at i times one pitch."""
    return table.major.rank == table.minor.rank == 1 and table.minor.step[0] == table.itemsize
