cimport cython
from libc.stdint cimport int64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._simd.api cimport (
    CK_IN_CACHE_TABLE_BYTES, CK_OPAQUE, Format, Rows, StoredTable, has_fused_loops, traits_of,
)


@cython.final
@cython.no_gc
cdef class Table:
    cdef cnp.ndarray data  # The array that holds it or, if it has several chunks, its first.
    cdef tuple chunks  # All of those, or None.
    cdef cnp.ndarray row_chunks  # The memory of `stored.row_chunks`.
    cdef cnp.dtype dtype  # Of its values.
    cdef bint is_padded  # Its one column of zeros stands for none.
    cdef StoredTable stored  # Unless `data` is 2-D, this has only the dtype and the number of rows.

    cdef inline tuple arrays(self):
        return self.chunks or (self.data,)


cpdef Table as_table(op, name, value, bint any_rank=*)
cdef Table describe(cnp.ndarray data, Format format=*)
cpdef Table describe_chunks(list chunks, format=*)
cpdef cnp.dtype working_dtype(op, name, Table table)
cdef as_matrix(cnp.ndarray data)


cdef inline bint holds_numbers(value) noexcept:
    """Whether `value` is an array that cannot be a column of vectors."""
    return cnp.PyArray_Check(value) and cnp.PyArray_TYPE(value) != cnp.NPY_OBJECT


cdef inline bint is_quantized(Format format) noexcept nogil:
    return format > CK_OPAQUE


cdef inline int64_t bytes_of_blocks(Format format, int64_t n_values) noexcept nogil:
    return n_values // traits_of(format).block_values * traits_of(format).block_bytes


cdef inline int64_t row_bytes_of(const StoredTable *table) noexcept nogil:
    cdef Format format = table.dtype.format
    if is_quantized(format):
        return bytes_of_blocks(format, table.n_cols) + traits_of(format).trailer_bytes
    return table.n_cols * table.dtype.itemsize


cdef inline bint reads_in_place(const StoredTable *table, Format working) noexcept nogil:
    """Whether the loops of a working type can take the table's rows as they are."""
    return table.col_stride == table.dtype.itemsize and not table.dtype.swapped and (
        has_fused_loops(table.dtype.format, working)
    )


cdef inline Rows rows_in_place(const StoredTable *table) noexcept nogil:
    return Rows(
        table.data, table.n_rows, table.n_cols, table.row_stride, table.dtype.format,
        table.n_rows * row_bytes_of(table) <= CK_IN_CACHE_TABLE_BYTES, NULL,
    )
