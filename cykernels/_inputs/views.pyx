"""Arrays of any rank as the memoryviews of fixed rank that the kernels take."""

cimport cython
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport llabs

cimport cykernels._runtime.numpy_api as cnp
from cykernels._simd.api cimport (
    CK_BF16, CK_BOOL, CK_F16, CK_F32, CK_F64, CK_I32, CK_I64, CK_I8, CK_OPAQUE, CK_U8, Dtype,
    Format,
)

cdef enum:
    SMALL_MATRIX = 64  # A tile of fewer elements costs more to set up than to compute.


@cython.final
@cython.no_gc
@cython.freelist(16)
cdef class View:
    """Exports an array's memory in another shape, as bytes until it is given a C type.

    NumPy's own views take longer to make than a small kernel runs, and cannot export bfloat16.
    """

    def __getbuffer__(self, Py_buffer *buffer, int _flags):
        buffer.obj, buffer.buf, buffer.readonly = self, self.data, False
        buffer.format, buffer.itemsize = <char *>self.exported_format, self.exported_size
        buffer.ndim, buffer.shape, buffer.strides = self.ndim, self.shape, self.strides
        buffer.len, buffer.suboffsets = self.exported_size, NULL
        for axis in range(self.ndim):
            buffer.len *= self.shape[axis]
        buffer.internal = &self.dtype  # For dtype_of() in tiles.pxd.


cdef Format format_of(cnp.ndarray array) noexcept:
    cdef int number = cnp.PyArray_TYPE(array), size = cnp.PyArray_ITEMSIZE(array)
    if number == cnp.NPY_FLOAT:
        return CK_F32
    if number == cnp.NPY_DOUBLE:
        return CK_F64
    if number == cnp.NPY_HALF:
        return CK_F16
    if number == cnp.NPY_BOOL:
        return CK_BOOL
    if cnp.PyTypeNum_ISINTEGER(number):
        return <Format>(
            <int>(CK_I8 if cnp.PyTypeNum_ISSIGNED(number) else CK_U8) + min(size // 2, 3)
        )
    # bfloat16 is the only user-defined dtype that the checks let an op compute with.
    return CK_BF16 if number >= cnp.NPY_USERDEF and size == 2 else CK_OPAQUE


cdef Dtype describe_dtype(cnp.ndarray array) noexcept:
    return Dtype(
        format_of(array), cnp.PyArray_ITEMSIZE(array), cnp.PyArray_ISBYTESWAPPED(array),
        cnp.PyArray_CHKFLAGS(array, cnp.NPY_ARRAY_ALIGNED),
    )


cdef View new_view(cnp.ndarray array):
    """A view of the first element, to which the caller adds axes."""
    cdef View view = View.__new__(View)
    view.owner, view.data = array, cnp.PyArray_BYTES(array)
    view.exported_format, view.exported_size, view.dtype = "B", 1, describe_dtype(array)
    return view


cdef View typed(View view):
    """Export a view of float32, float64, int32 or int64 as that type."""
    if view is None:
        return None
    if view.dtype.format == CK_F32:
        view.export_as("f")
    elif view.dtype.format == CK_F64:
        view.export_as("d")
    elif view.dtype.format == CK_I32:
        view.export_as("i")
    elif view.dtype.format == CK_I64:
        view.export_as("q")
    return view


cdef Types choose_types(
    bint wide, View first, View second=None, View third=None, View fourth=None
) noexcept:
    """The fused types of a kernel that computes, in double if `wide`.

    If all the views hold the working type, they are exported as that.
    """
    cdef Format working = CK_F64 if wide else CK_F32
    if not (
        holds(first, working) and holds(second, working) and holds(third, working)
        and holds(fourth, working)
    ):
        return BYTES_AS_DOUBLES if wide else BYTES_AS_FLOATS
    first, second, third, fourth = typed(first), typed(second), typed(third), typed(fourth)
    return DOUBLES if wide else FLOATS


cdef inline bint holds(View view, Format format) noexcept:
    return view is None or (
        view.dtype.format == format and view.dtype.aligned and not view.dtype.swapped
    )


cdef int choose_item(View x, View out) noexcept:
    """Export the views as the unsigned integers that a kernel can copy. Returns their size."""
    cdef int64_t size = x.dtype.itemsize, offsets = <int64_t>x.data | <int64_t>out.data
    cdef View view
    for axis in range(x.ndim):
        offsets |= x.strides[axis]
    if offsets & (size - 1):
        return 1
    for view in (x, out):
        if size == 2:
            view.export_as("H")
        elif size == 4:
            view.export_as("I")
        elif size == 8:
            view.export_as("Q")
    return x.exported_size


cdef View flat_view(cnp.ndarray array):
    """All the elements in C order. They are copied only if no one stride reaches them."""
    if array is None:
        return None
    if array.ndim > 1 and not cnp.PyArray_IS_C_CONTIGUOUS(array):
        array = array.reshape(-1)
    cdef View view = new_view(array)
    view.add_axis(
        cnp.PyArray_SIZE(array), array.strides[0] if array.ndim == 1 else view.dtype.itemsize
    )
    return view


cdef View matrix_view(cnp.ndarray array):
    """The last axis as columns and the others as rows. A 2-D array is never copied."""
    cdef int64_t n_cols = array.shape[array.ndim - 1], n_rows = 1
    for axis in range(array.ndim - 1):
        n_rows *= array.shape[axis]
    if array.ndim != 2 and not cnp.PyArray_IS_C_CONTIGUOUS(array):
        array = array.reshape(n_rows, n_cols)
    cdef View view = new_view(array)
    cdef int64_t size = view.dtype.itemsize
    view.add_axis(n_rows, array.strides[0] if array.ndim == 2 else n_cols * size)
    view.add_axis(n_cols, array.strides[1] if array.ndim == 2 and n_cols > 1 else size)
    return view


cdef inline int64_t stride_from_end(cnp.ndarray array, int place) noexcept:
    """The stride of axis `-place`, which is 0 if the array is broadcast along it."""
    if array is None or place > array.ndim or array.shape[array.ndim - place] == 1:
        return 0
    return array.strides[array.ndim - place]


def can_merge(uint64_t axes, cnp.ndarray first, *others):
    """Whether one stride runs through all of `axes`, in each array. The others broadcast."""
    cdef int64_t stride, expected
    cdef bint is_innermost
    for array in (first, *others):
        is_innermost = True
        for axis in reversed(range(first.ndim)):
            if axes >> axis & 1 and first.shape[axis] > 1:
                stride = stride_from_end(array, first.ndim - axis)
                if not is_innermost and stride != expected:
                    return False
                is_innermost, expected = False, stride * first.shape[axis]
    return True


def first_axes_to_reduce(cnp.ndarray x, uint64_t axes):
    """Of the runs of `axes` that can merge, the longest, which leaves the least for the others.

    A run along contiguous memory counts for less, as it is slower to reduce while it is short.
    """
    cdef uint64_t run = 0, best = 0
    cdef double length = 1, best_length = 0
    for axis in reversed(range(x.ndim)):
        if not axes >> axis & 1 or x.shape[axis] == 1:
            continue
        if not run or not can_merge(run | (<uint64_t>1) << axis, x):
            run, length = 0, 0.125 if x.strides[axis] == cnp.PyArray_ITEMSIZE(x) else 1
        run, length = run | (<uint64_t>1) << axis, length * x.shape[axis]
        if length >= best_length:
            best, best_length = run, length
    return best


cdef inline operand_at(tuple arrays, tuple per_row, Py_ssize_t i):
    return arrays[i] if i < len(arrays) else per_row[i - len(arrays)]


cdef int coalesce(tuple arrays, tuple per_row, uint64_t axes, Axis *kept) noexcept:
    """List the axes that are not in `axes`, merged where one stride serves. Returns how many."""
    cdef cnp.ndarray first = <cnp.ndarray>arrays[0]
    cdef int n_arrays = len(arrays), n_operands = n_arrays + len(per_row), count = 0, place = 0
    cdef bint merges, lacks_axes
    for axis in reversed(range(first.ndim)):
        place += not axes >> axis & 1
        if axes >> axis & 1 or first.shape[axis] == 1:
            continue
        kept[count].length, merges = first.shape[axis], count > 0
        for i in range(n_operands):
            array = <cnp.ndarray>operand_at(arrays, per_row, i)
            lacks_axes = i >= n_arrays and array is not None and array.ndim < first.ndim
            kept[count].strides[i] = stride_from_end(
                array, place if lacks_axes else first.ndim - axis
            )
            merges = merges and (
                kept[count].strides[i] == kept[count - 1].strides[i] * kept[count - 1].length
            )
        if merges:
            kept[count - 1].length *= kept[count].length
        else:
            count += 1
    return count


cdef void order_axes(Axis *kept, int count, int64_t n_cols) noexcept:
    """Put the axis of the rows first and that of the batch second."""
    for i in range(1, count):
        if llabs(kept[i].strides[0]) < llabs(kept[0].strides[0]):
            kept[0], kept[i] = kept[i], kept[0]
    for i in range(2, count):
        if kept[i].length > kept[1].length:
            kept[1], kept[i] = kept[i], kept[1]
    # Fewer than 8 rows do not fill a vector, so they are copied whichever axis they lie along.
    cdef int64_t small = SMALL_MATRIX * (4 if kept[0].length < 8 else 1) if count > 1 else 0
    if count > 1 and kept[0].length * n_cols < small and kept[1].length > kept[0].length:
        kept[0], kept[1] = kept[1], kept[0]


cdef void add_columns(View view, cnp.ndarray array, int ndim, uint64_t axes) noexcept:
    cdef int64_t length = 1, stride = 0
    for axis in range(max(ndim - array.ndim, 0), ndim):
        if axes >> axis & 1 and array.shape[axis - ndim + array.ndim] != 1:
            length *= array.shape[axis - ndim + array.ndim]
            stride = stride_from_end(array, ndim - axis)
    view.add_axis(length, stride)


cdef inline View view_for_call(
    cnp.ndarray array, int operand, const Axis *looped, int n_looped, int64_t call
):
    """A view of where an operand starts in one of the calls that run through the `looped` axes."""
    cdef View view = new_view(array)
    for i in range(n_looped):
        view.data += call % looped[i].length * looped[i].strides[operand]
        call //= looped[i].length
    return view


cpdef list row_views(tuple arrays, tuple per_row, uint64_t axes):
    """View arrays as (batch, row, column), where the columns run along `axes`, which can merge.

    The other `arrays` broadcast to the first, except that each has its own number of columns.
    Those in `per_row` lack `axes` or have size 1 along them, and become (batch, row).
    Any but the first may be None.

    Returns a list of views for each time that the kernel must be called: once,
    unless the remaining axes cannot be coalesced into two.
    """
    cdef cnp.ndarray first = <cnp.ndarray>arrays[0]
    cdef Axis kept[65]
    cdef int count = coalesce(arrays, per_row, axes, kept)
    cdef int64_t n_calls = 1, n_cols = 1
    cdef View view
    cdef int i, operand
    for axis in range(first.ndim):
        n_cols *= first.shape[axis] if axes >> axis & 1 else 1
    order_axes(kept, count, n_cols)
    for i in range(count, 2):
        kept[i].length = 1
        for operand in range(<int>MAX_OPERANDS):
            kept[i].strides[operand] = 0
    for i in range(2, count):
        n_calls *= kept[i].length

    cdef list views, calls = [None] * n_calls
    for call in range(n_calls):
        calls[call] = views = [None] * (len(arrays) + len(per_row))
        for operand in range(len(views)):
            array = <cnp.ndarray>operand_at(arrays, per_row, operand)
            if array is None:
                continue
            views[operand] = view = view_for_call(array, operand, kept + 2, count - 2, call)
            view.add_axis(kept[1].length, kept[1].strides[operand])
            view.add_axis(kept[0].length, kept[0].strides[operand])
            if operand < len(arrays):
                add_columns(view, array, first.ndim, axes)
    return calls


cdef list head_views(tuple arrays):
    """View arrays as (batch, head, row, column). Their other axes broadcast to the first array's.

    As in row_views(), any but the first may be None, and there is a list of views for each call.
    """
    cdef cnp.ndarray first = <cnp.ndarray>arrays[0], array
    cdef Axis kept[65]
    cdef int count = coalesce(arrays, (), (<uint64_t>7) << max(first.ndim - 3, 0), kept), i, place
    cdef int64_t n_calls = 1
    cdef View view
    for i in range(1, count):
        if kept[i].length > kept[0].length:
            kept[0], kept[i] = kept[i], kept[0]
        n_calls *= kept[i].length
    cdef list views, calls = [None] * n_calls
    for call in range(n_calls):
        calls[call] = views = [None] * len(arrays)
        for operand in range(len(arrays)):
            array = <cnp.ndarray>arrays[operand]
            if array is None:
                continue
            views[operand] = view = view_for_call(array, operand, kept + 1, count - 1, call)
            view.add_axis(kept[0].length if count else 1, kept[0].strides[operand] if count else 0)
            for place in range(3, 0, -1):
                view.add_axis(size_from_end(array, place), stride_from_end(array, place))
    return calls
