"""Items picked along an axis, and the gradient that adds them back."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t

from cykernels._kernels.ids cimport read_ids, reserve_ids
from cykernels._kernels.kernel cimport Kernel, ceil_div, moving_time
from cykernels._kernels.matrix cimport (
    Matrix,
    Patch,
    Window,
    broadcast_matrix,
    flat,
    is_dense,
    matrix,
    patch_at,
    stretch,
)
from cykernels._runtime.threads cimport should_stream
from cykernels._simd.api cimport (
    CK_I64,
    CK_ID_BATCH,
    CK_STRIP_BYTES,
    CK_TILE_BYTES,
    ck_block,
    ck_grid,
    ck_picking,
)

cnp.import_array()

cdef enum:
    MOST_FLOAT32_TERMS = 4096  # More picks than this could all meet in one sum, so use float64.
    LINES_PER_CACHE_LINE = 16


@cython.final
@cython.no_gc
cdef class IndexSample(Kernel):
    """A task is `batch` picks. `x` walks with the index but stands still on the sampled axis."""

    cdef Matrix x, index, out
    cdef ck_picking how
    cdef int64_t batch, id_buffer, out_buffer

    cdef void work(self, int64_t first, int64_t last, char *scratch) noexcept nogil:
        cdef char *buffer = scratch + self.out_buffer
        cdef int64_t task, start, count, done
        cdef const int64_t *ids
        cdef ck_block place
        cdef Patch patch
        cdef ck_grid source
        cdef ck_picking how = self.how
        for task in range(first, last):
            start = task * self.batch
            count = min(self.batch, self.index.minor.size - start)
            ids = read_ids(self.index, start, count, scratch + self.id_buffer)
            place = self.out.open(stretch(start, count), self.out.format, buffer)
            if place.stream:  # Single items cannot be streamed.
                place.data = buffer
            done = 0
            while done < count:
                patch = patch_at(&self.x.minor, start + done, count - done)
                source = ck_grid(self.x.at(patch.offset), patch.row_step, patch.col_step)
                how.first_pick = (start + done) % self.x.minor.shape[0]
                if self.moves.pick(
                    &how, &source, ids + done, patch.rows, patch.cols,
                    place.data + done * how.itemsize,
                ):
                    self.failed = True
                    return
                done += patch.rows * patch.cols
            self.out.close(stretch(start, count), self.out.format, &place, buffer, NULL)


def index_sample(cnp.ndarray x, cnp.ndarray index, int axis, cnp.ndarray out):
    """Fill `out`, which is not empty, with bytes of `x`. Returns whether an index was bad."""
    cdef IndexSample kernel = IndexSample.__new__(IndexSample)
    kernel.x = broadcast_matrix(x, index, ~(<uint64_t>0), axis)
    kernel.index, kernel.out = flat(index), flat(out)
    kernel.how = ck_picking(
        kernel.x.itemsize, cnp.PyArray_STRIDE(x, axis), cnp.PyArray_DIM(x, axis), 0, 0
    )
    cdef int64_t picks = cnp.PyArray_DIM(index, axis)
    cdef int64_t row_bytes = kernel.how.bound * kernel.x.itemsize
    if (
        kernel.how.id_step == kernel.how.itemsize and kernel.x.minor.step[0] == 0
        and row_bytes <= min(max(64, 16 * picks), <int64_t>CK_STRIP_BYTES)
    ):
        kernel.how.sweep = ceil_div(8 * row_bytes, picks)
    cdef int64_t count = kernel.index.minor.size, width = kernel.x.minor.shape[0]
    cdef int64_t touched = min(cnp.PyArray_NBYTES(x), 64 * count) + count * kernel.index.itemsize
    kernel.out.move_only(should_stream(count * kernel.x.itemsize, touched))
    kernel.batch = min(count, <int64_t>CK_ID_BATCH)
    if width < kernel.batch:
        kernel.batch -= kernel.batch % width
    kernel.id_buffer = reserve_ids(kernel, kernel.batch)
    kernel.out_buffer = kernel.reserve(
        kernel.batch * kernel.x.itemsize if kernel.out.streamed else 0
    )
    kernel.run(ceil_div(count, kernel.batch), count * 0.5 + moving_time(touched))
    return kernel.failed


@cython.final
@cython.no_gc
cdef class IndexSampleGrad(Kernel):
    """A task is `span` places of `lines` lines. One thread sums them, in the index's order."""

    cdef Matrix grad, index, out
    cdef int64_t lines, span, spans, batch, id_buffer, grad_buffer, out_buffer, spare

    cdef void work(self, int64_t first, int64_t last, char *scratch) noexcept nogil:
        cdef char *buffer = scratch + self.out_buffer
        cdef char *spare = scratch + self.spare
        cdef int64_t task, size = self.out.minor.size, picks = self.index.minor.size
        cdef Window part, batch
        cdef ck_block sums, index, grad
        for task in range(first, last):
            part = Window(task // self.spans * self.lines, 0, task % self.spans * self.span, 0)
            part.rows = min(self.lines, self.out.major.size - part.row)
            part.cols = min(self.span, size - part.col)
            sums = self.out.open(part, self.reals.format, buffer)
            if sums.stream or not is_dense(&sums, self.reals.size):
                sums.data, sums.pitch = buffer, part.cols * self.reals.size
            self.moves.zero(sums.data, part.rows * part.cols * self.reals.size, False)
            batch = Window(part.row, part.rows, 0, 0)
            while batch.col < picks:
                batch.cols = min(self.batch, picks - batch.col)
                index = self.index.read(batch, CK_I64, scratch + self.id_buffer, spare)
                grad = self.grad.read(batch, self.reals.format, scratch + self.grad_buffer, spare)
                if self.reals.add_picks(&index, &grad, size, part.col, &sums):
                    self.failed = True
                    return
                batch.col += batch.cols
            self.out.close(part, self.reals.format, &sums, buffer, spare)


def index_sample_grad(cnp.ndarray grad, cnp.ndarray index, int axis, bint wide, cnp.ndarray out):
    """Fill `out`, which is not empty. Returns whether an index was bad."""
    cdef IndexSampleGrad kernel = IndexSampleGrad.__new__(IndexSampleGrad)
    cdef uint64_t along = (<uint64_t>1) << axis
    kernel.grad, kernel.index = matrix(grad, along), matrix(index, along)
    kernel.out = matrix(out, along)
    cdef int64_t size = kernel.out.minor.size, picks = kernel.index.minor.size
    cdef int64_t written = cnp.PyArray_NBYTES(out)
    cdef int64_t read = cnp.PyArray_NBYTES(grad) + cnp.PyArray_NBYTES(index)
    kernel.compute_in(wide or picks > MOST_FLOAT32_TERMS)
    kernel.out.streamed = should_stream(written, read)
    kernel.batch = min(picks, <int64_t>CK_ID_BATCH)
    kernel.lines = max(1, CK_TILE_BYTES // (8 * max(size, picks)))
    if kernel.out.minor.step[0] != kernel.out.itemsize:
        kernel.lines = max(kernel.lines, <int64_t>LINES_PER_CACHE_LINE)
    kernel.lines = min(kernel.lines, kernel.out.major.size)
    kernel.id_buffer = kernel.reserve(8 * kernel.lines * kernel.batch)
    kernel.grad_buffer = kernel.reserve(8 * kernel.lines * kernel.batch)
    # Each span reads all of a line's picks, so none is shorter than they are.
    kernel.span = min(size, max(picks, CK_STRIP_BYTES // kernel.reals.size))
    kernel.spans = ceil_div(size, kernel.span)
    kernel.out_buffer = kernel.reserve(kernel.lines * kernel.span * kernel.reals.size)
    kernel.spare = kernel.reserve(
        kernel.lines * max(8 * kernel.batch, kernel.span * kernel.out.itemsize)
    )
    kernel.run(
        ceil_div(kernel.out.major.size, kernel.lines) * kernel.spans,
        0.5 * cnp.PyArray_SIZE(index) + moving_time(read + written),
    )
    return kernel.failed
