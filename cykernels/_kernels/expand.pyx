"""A broadcast made real, and its gradient: a sum over the stretched axes."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t

from cykernels._kernels.kernel cimport Kernel, ceil_div, moving_time
from cykernels._kernels.matrix cimport Matrix, Patch, Walk, broadcast_matrix, flat, patch_at
from cykernels._kernels.strips cimport SUM, Desk, Strips, Tile
from cykernels._runtime.threads cimport should_stream
from cykernels._simd.api cimport CK_STREAM_ROW, CK_SUM, CK_TILE_BYTES, ck_block, ck_grid

cnp.import_array()

cdef enum:
    SMALL_PATCH = 256  # In bytes.


cdef int64_t fuse_short_rows(Walk *walk, int64_t itemsize) noexcept:
    """Make a short run of adjacent elements one item, so that patches reach a dimension further."""
    cdef int64_t row_bytes = walk.shape[0] * itemsize
    cdef int dim
    if walk.rank < 3 or walk.step[0] != itemsize or row_bytes * walk.shape[1] > SMALL_PATCH:
        return itemsize
    walk.size //= walk.shape[0]
    walk.rank -= 1
    for dim in range(walk.rank):
        walk.shape[dim], walk.step[dim] = walk.shape[dim + 1], walk.step[dim + 1]
    return row_bytes


@cython.final
@cython.no_gc
cdef class Expand(Kernel):
    """A task is `task_items` of the result's items."""

    cdef Matrix x, out
    cdef int64_t itemsize, task_items, buffer
    cdef bint stream, staged

    cdef void work(self, int64_t first, int64_t last, char *scratch) noexcept nogil:
        cdef int64_t start = first * self.task_items
        cdef int64_t end = min(last * self.task_items, self.x.minor.size), count
        cdef ck_grid tile = ck_grid(scratch + self.buffer, 0, self.itemsize), place = tile
        if not self.staged:
            self.fill(start, end - start, self.out.at(start * self.itemsize), self.stream)
            return
        while start < end:
            count = min(self.task_items, end - start)
            self.fill(start, count, tile.data, False)
            place.data = self.out.at(start * self.itemsize)
            self.moves.copy(&place, &tile, 1, count, self.itemsize, True)
            start += count

    cdef void fill(self, int64_t start, int64_t count, char *dst, bint stream) noexcept nogil:
        cdef Patch patch
        cdef ck_grid source, place
        while count:
            patch = patch_at(&self.x.minor, start, count)
            source = ck_grid(self.x.at(patch.offset), patch.row_step, patch.col_step)
            place = ck_grid(dst, patch.cols * self.itemsize, self.itemsize)
            self.moves.copy(&place, &source, patch.rows, patch.cols, self.itemsize, stream)
            start += patch.rows * patch.cols
            count -= patch.rows * patch.cols
            dst += patch.rows * place.row_step


def expand(cnp.ndarray x, cnp.ndarray out):
    """Fill `out`, which is not empty, with the bytes of `x`."""
    cdef Expand kernel = Expand.__new__(Expand)
    kernel.x, kernel.out = broadcast_matrix(x, out, ~(<uint64_t>0), -1), flat(out)
    cdef Walk *walk = &kernel.x.minor
    kernel.itemsize = fuse_short_rows(walk, kernel.x.itemsize)
    cdef int64_t written = walk.size * kernel.itemsize, row_bytes = walk.shape[0] * kernel.itemsize
    cdef bint plain = walk.step[0] == kernel.itemsize or (
        walk.step[0] == 0 and 8 % kernel.itemsize == 0
    )
    cdef bint whole_lines = (<size_t>kernel.out.at(0) | row_bytes) % 64 == 0
    kernel.stream = should_stream(written, cnp.PyArray_NBYTES(x))
    kernel.staged = kernel.stream and not (
        plain and (whole_lines or (row_bytes >= 4 * CK_STREAM_ROW and walk.step[0]))
    )
    kernel.task_items = max(1, CK_TILE_BYTES // kernel.itemsize)
    if row_bytes < CK_TILE_BYTES:
        kernel.task_items -= kernel.task_items % walk.shape[0]
    kernel.buffer = kernel.reserve(kernel.task_items * kernel.itemsize if kernel.staged else 0)
    kernel.run(ceil_div(walk.size, kernel.task_items), moving_time(written))


@cython.final
@cython.no_gc
cdef class ExpandGrad(Strips):
    cdef Matrix out

    cdef void measure(self, const Tile *tile, Desk *desk) noexcept nogil:
        cdef ck_block grad = self.load(self.source, tile.window, desk, 0)
        cdef ck_grid ahead = self.ahead(self.source, tile)
        self.reals.sums(
            CK_SUM, &grad, NULL, self.across, NULL, &ahead, self.stat(desk, SUM, tile.piece)
        )

    cdef void combine(self, const Tile *tile, Desk *desk) noexcept nogil:
        self.add_pieces(tile, desk, SUM)
        self.store_lines(self.out, tile, desk, SUM)


def expand_grad(cnp.ndarray grad, uint64_t axes, bint wide, cnp.ndarray out):
    """Sum `grad`, which is not empty, over the axes whose bits are set."""
    cdef ExpandGrad kernel = ExpandGrad.__new__(ExpandGrad)
    kernel.out = flat(out)
    kernel.plan(grad, axes, wide, emits=False, keeps=False, by_rows=False)
    kernel.sweep(0.1)
