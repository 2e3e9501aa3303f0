"""Any array as a 2-D matrix, read and written a window at a time.

Some axes count the rows and the others the columns. A window that lies in memory as the vector
layer wants it is used in place. Any other (strided, broadcast, unaligned, byte-swapped or of
another dtype) passes through a small buffer, so no kernel knows of layouts or copies an array.
A `buffer` has room for the window in the format asked for, and a `spare` in the array's own.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t

from cykernels._runtime.dispatch cimport active_target
from cykernels._simd.api cimport (
    CK_BF16,
    CK_BOOL,
    CK_F16,
    CK_F32,
    CK_F64,
    CK_I8,
    CK_I64,
    CK_OPAQUE,
    CK_U8,
    ck_block,
    ck_format,
    ck_grid,
    ck_reals,
)

cnp.import_array()


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Span:
    """An array's bytes from its lowest address to its highest, as a buffer.

    NumPy's own buffers cover neither bfloat16 nor a strided array's bytes.
    """

    cdef object owner
    cdef char *start
    cdef Py_ssize_t size, step

    def __getbuffer__(self, Py_buffer *view, int _flags):
        self.step = 1
        view.obj = self
        view.buf = self.start
        view.len = self.size
        view.readonly = False
        view.itemsize = 1
        view.format = "B"
        view.ndim = 1
        view.shape = &self.size
        view.strides = &self.step
        view.suboffsets = NULL
        view.internal = NULL


cdef Span span_of(cnp.ndarray array):
    cdef Span span = Span.__new__(Span)
    cdef int64_t reach
    cdef int axis
    span.owner = array
    span.start = cnp.PyArray_BYTES(array)
    span.size = max(1, cnp.PyArray_ITEMSIZE(array))
    for axis in range(cnp.PyArray_NDIM(array)):
        reach = max(0, cnp.PyArray_DIM(array, axis) - 1) * cnp.PyArray_STRIDE(array, axis)
        span.start += min(reach, 0)
        span.size += max(reach, -reach)
    return span


cdef ck_format format_of(cnp.ndarray array) noexcept:
    cdef int number = cnp.PyArray_TYPE(array), size = cnp.PyArray_ITEMSIZE(array)
    if number == cnp.NPY_FLOAT:
        return CK_F32
    if number == cnp.NPY_DOUBLE:
        return CK_F64
    if number == cnp.NPY_FLOAT16:
        return CK_F16
    if number == cnp.NPY_BOOL:
        return CK_BOOL
    if cnp.PyTypeNum_ISINTEGER(number):
        return <ck_format>(
            <int>(CK_I8 if cnp.PyTypeNum_ISSIGNED(number) else CK_U8) + min(size // 2, 3)
        )
    # bfloat16 is the only user-defined dtype that the checks let an op compute with.
    return CK_BF16 if cnp.PyTypeNum_ISUSERDEF(number) and size == 2 else CK_OPAQUE


cdef inline void start_walk(Walk *walk, int64_t itemsize) noexcept:
    walk.rank = walk.size = walk.shape[0] = 1
    walk.step[0] = itemsize


cdef inline void extend_walk(Walk *walk, int64_t size, int64_t step) noexcept:
    """Add an outer dimension, merged with the one inside it if one step serves both."""
    cdef int last = walk.rank - 1
    if size == 1:
        return
    if walk.size == 1:
        walk.shape[0], walk.step[0] = size, step
    elif step == walk.shape[last] * walk.step[last]:
        walk.shape[last] *= size
    else:
        walk.shape[last + 1], walk.step[last + 1] = size, step
        walk.rank += 1
    walk.size *= size


cdef Matrix broadcast_matrix(cnp.ndarray array, cnp.ndarray like, uint64_t minor_axes, int still):
    """`array` stretched to the shape of `like`, and not moving along the axis `still`.

    Bit i of `minor_axes` says that axis i counts columns.
    """
    cdef Matrix result = Matrix.__new__(Matrix)
    cdef Span span = span_of(array)
    cdef int axis, own, added = cnp.PyArray_NDIM(like) - cnp.PyArray_NDIM(array)
    cdef bint moves
    result.memory = span
    result.origin = cnp.PyArray_BYTES(array) - span.start
    result.itemsize = cnp.PyArray_ITEMSIZE(array)
    result.format = format_of(array)
    result.swapped = cnp.PyArray_ISBYTESWAPPED(array)
    result.aligned = cnp.PyArray_CHKFLAGS(array, cnp.NPY_ARRAY_ALIGNED)
    result.target = active_target()
    start_walk(&result.major, result.itemsize)
    start_walk(&result.minor, result.itemsize)
    for axis in reversed(range(cnp.PyArray_NDIM(like))):
        own = axis - added
        moves = own >= 0 and axis != still and cnp.PyArray_DIM(array, own) != 1
        extend_walk(
            &result.minor if minor_axes >> axis & 1 else &result.major,
            cnp.PyArray_DIM(like, axis),
            cnp.PyArray_STRIDE(array, own) if moves else 0,
        )
    return result


cdef Patch nested_patch_at(const Walk *walk, int64_t position, int64_t count) noexcept nogil:
    cdef int64_t width = walk.shape[0], col = position % width, rest = position // width
    cdef Patch patch = Patch(
        col * walk.step[0], 1, min(count, width - col), walk.step[1], walk.step[0]
    )
    cdef int dim
    if patch.cols == width:
        patch.rows = min(count // width, walk.shape[1] - rest % walk.shape[1])
    for dim in range(1, walk.rank):
        patch.offset += rest % walk.shape[dim] * walk.step[dim]
        rest //= walk.shape[dim]
    return patch


cdef inline const ck_reals *reals_for(Matrix array, ck_format format) noexcept nogil:
    return array.target.f32 if format == CK_F32 else array.target.f64


cdef inline void move_grid(
    Matrix array, ck_grid own, ck_grid dense, int64_t rows, int64_t cols, bint outward
) noexcept nogil:
    cdef int64_t row_bytes = cols * array.itemsize
    if outward:
        array.target.moves.copy(
            &own, &dense, rows, cols, array.itemsize,
            array.streamed and (
                own.row_step == dense.row_step == row_bytes
                or streams_well(own.data, own.row_step, row_bytes)
            ),
        )
    else:
        array.target.moves.copy(&dense, &own, rows, cols, array.itemsize, False)


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Matrix:
    cdef void move_only(self, bint streamed) noexcept:
        """Treat the elements as bare bytes, which have no order or alignment to mend."""
        self.swapped, self.aligned, self.streamed = False, True, streamed

    cdef void transfer(self, Window window, char *dense, bint outward) noexcept nogil:
        """Copy a window's bytes to `dense`, or with `outward` from it."""
        cdef int64_t size = self.itemsize, pitch = window.cols * size, row = 0, col, k
        cdef Patch down, along
        cdef char *own
        cdef char *staged
        while row < window.rows:
            down = patch_at(&self.major, window.row + row, window.rows - row)
            col = 0
            while col < window.cols:
                along = patch_at(&self.minor, window.col + col, window.cols - col)
                own = self.at(down.offset + along.offset)
                staged = dense + row * pitch + col * size
                # Of the patch's three dimensions, the shorter outer one is left to this loop.
                if along.rows <= down.cols:
                    for k in range(along.rows):
                        move_grid(
                            self,
                            ck_grid(own + k * along.row_step, down.col_step, along.col_step),
                            ck_grid(staged + k * along.cols * size, pitch, size),
                            down.cols, along.cols, outward,
                        )
                else:
                    for k in range(down.cols):
                        move_grid(
                            self,
                            ck_grid(own + k * down.col_step, along.row_step, along.col_step),
                            ck_grid(staged + k * pitch, along.cols * size, size),
                            along.rows, along.cols, outward,
                        )
                col += along.rows * along.cols
            row += down.cols

    cdef ck_block stage(
        self, Window window, ck_format format, char *buffer, char *spare
    ) noexcept nogil:
        """read() for a window that cannot be used in place."""
        if not window.cols:
            return ck_block(buffer, 0, window.rows, 0, False)
        cdef ck_block raw = self.view(window)
        if not raw.data:
            raw.data = buffer if format == self.format else spare
            raw.pitch = window.cols * self.itemsize
            self.transfer(window, raw.data, False)
            if self.swapped:
                self.target.moves.swap_bytes(raw.data, window.rows * window.cols, self.itemsize)
        if format == self.format:
            return raw
        cdef int64_t pitch = window.cols * size_of(format), rows = raw.rows, cols = raw.cols, row
        if not raw.pitch:  # Broadcast rows are converted once.
            rows, pitch = 1, 0
        elif is_dense(&raw, self.itemsize):
            rows, cols = 1, rows * cols
        for row in range(rows):
            if format == CK_I64:
                self.target.moves.widen_ids(
                    raw.data + row * raw.pitch, self.format, cols, <int64_t *>(buffer + row * pitch)
                )
            else:
                reals_for(self, format).widen(
                    raw.data + row * raw.pitch, self.format, cols, buffer + row * pitch
                )
        return ck_block(buffer, pitch, window.rows, window.cols, False)

    cdef void write(
        self, Window window, ck_format format, char *values, char *spare
    ) noexcept nogil:
        """Store dense `values`, which this may spoil."""
        cdef int64_t count = window.rows * window.cols
        cdef ck_block place
        if format != self.format:
            place = self.view(window)
            if place.data and is_dense(&place, self.itemsize) and not self.streamed:
                reals_for(self, format).narrow(values, count, self.format, place.data)
                return
            reals_for(self, format).narrow(values, count, self.format, spare)
            values = spare
        if self.swapped:
            self.target.moves.swap_bytes(values, count, self.itemsize)
        self.transfer(window, values, True)
