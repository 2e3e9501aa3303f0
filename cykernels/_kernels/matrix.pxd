cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t, uint64_t, uintptr_t

from cykernels._simd.api cimport CK_F32, CK_STREAM_ROW, ck_block, ck_format, ck_grid, ck_target


cdef struct Walk:  # Some of an array's dimensions as one index in C order; the last one first.
    int rank
    int64_t size
    int64_t shape[64]
    int64_t step[64]

cdef struct Patch:  # A stretch of a Walk that two steps describe.
    int64_t offset, rows, cols, row_step, col_step

cdef struct Window:
    int64_t row, rows, col, cols


cdef Patch nested_patch_at(const Walk *walk, int64_t position, int64_t count) noexcept nogil


cdef inline Patch patch_at(const Walk *walk, int64_t position, int64_t count) noexcept nogil:
    """The longest patch that starts at `position` and holds at most `count` elements."""
    if walk.rank == 1:
        return Patch(position * walk.step[0], 1, count, 0, walk.step[0])
    return nested_patch_at(walk, position, count)


cdef inline int64_t size_of(ck_format format) noexcept nogil:
    return 4 if format == CK_F32 else 8


cdef inline bint is_dense(const ck_block *block, int64_t itemsize) noexcept nogil:
    return block.rows == 1 or block.pitch == block.cols * itemsize


cdef inline bint streams_well(const char *data, int64_t pitch, int64_t row_bytes) noexcept nogil:
    """Whether rows have few partial cache lines, whose plain stores hold up streaming ones."""
    return row_bytes >= CK_STREAM_ROW or (<uintptr_t>data | pitch | row_bytes) % 64 == 0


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
    cdef void transfer(self, Window window, char *dense, bint outward) noexcept nogil
    cdef ck_block stage(
        self, Window window, ck_format format, char *buffer, char *spare
    ) noexcept nogil
    cdef void write(self, Window window, ck_format format, char *values, char *spare) noexcept nogil

    cdef inline char *at(self, int64_t offset) noexcept nogil:
        return <char *>&self.memory[self.origin + offset]

    cdef inline ck_grid corner(self, Window window) noexcept nogil:
        """Where a window starts, and the steps that hold there."""
        cdef Patch down = patch_at(&self.major, window.row, 1)
        cdef Patch along = patch_at(&self.minor, window.col, 1)
        return ck_grid(self.at(down.offset + along.offset), down.col_step, along.col_step)

    cdef inline ck_block view(self, Window window) noexcept nogil:
        """The window in place, or NULL for data if the vector layer cannot use it there."""
        cdef Patch down = patch_at(&self.major, window.row, window.rows)
        cdef Patch along = patch_at(&self.minor, window.col, window.cols)
        cdef ck_block block = ck_block(NULL, down.col_step, window.rows, window.cols, False)
        if (
            down.cols == window.rows
            and along.cols == window.cols
            and (along.col_step == self.itemsize or window.cols == 1)
            and self.aligned
            and not self.swapped
        ):
            block.data = self.at(down.offset + along.offset)
        return block

    cdef inline ck_block read(
        self, Window window, ck_format format, char *buffer, char *spare
    ) noexcept nogil:
        """The window as float32, float64, int64 or in the array's own format."""
        cdef ck_block block
        if format == self.format and window.cols:
            block = self.view(window)
            if block.data:
                return block
        return self.stage(window, format, buffer, spare)

    cdef inline ck_block open(self, Window window, ck_format format, char *buffer) noexcept nogil:
        """Where to put a window's new values: in place, or in `buffer` until close()."""
        cdef int64_t size = self.itemsize if format == self.format else size_of(format)
        cdef ck_block place = self.view(window)
        if place.data and format == self.format:
            place.stream = self.streamed and streams_well(
                place.data, place.pitch if place.rows > 1 else 0, place.cols * size
            )
            # Adjacent short rows stream best as one run, from the buffer.
            if place.stream or not (self.streamed and is_dense(&place, size)):
                return place
        return ck_block(buffer, window.cols * size, window.rows, window.cols, False)

    cdef inline void close(
        self, Window window, ck_format format, const ck_block *opened, char *buffer, char *spare
    ) noexcept nogil:
        if opened.data == buffer:
            self.write(window, format, buffer, spare)


cdef Matrix broadcast_matrix(cnp.ndarray array, cnp.ndarray like, uint64_t minor_axes, int still)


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
