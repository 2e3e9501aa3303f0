"""The one description of a table, plain or quantised, that every kernel reads."""

cimport cython
from libc.stdint cimport intptr_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport as_array, computed_dtype, shape_of
from cykernels._inputs.views cimport describe_dtype
from cykernels._simd.api cimport CK_N_FORMATS, CK_OPAQUE, Format, RowChunk, StoredTable, traits_of

import numpy as np

from cykernels._inputs.arguments import FLOAT32, FLOAT64
from cykernels._inputs.vectors import vector_chunks
from cykernels._inputs.views import can_merge

FORMATS = {traits_of(i).name.decode(): i for i in range(<int>CK_OPAQUE + 1, <int>CK_N_FORMATS)}


class QuantizedRows:
    """The base of QuantizedTable: its bytes, and the name of their format."""

    __slots__ = ("_data", "_format")


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Table:
    pass


cpdef Table as_table(op, name, value, bint any_rank=False):
    if not holds_numbers(value):
        if type(value) is Table:
            return value
        if isinstance(value, QuantizedRows):
            data = require_quantized(op, value._data, value._format)
            return describe(data, FORMATS[value._format])
        if chunks := vector_chunks(op, name, value):
            return describe_chunks(chunks)
    data = as_array(op, name, value)
    if any_rank and not data.ndim:
        raise ValueError(f"{op}: {name} has shape (); it must have an axis of rows")
    if not any_rank and data.ndim != 2:
        raise ValueError(f"{op}: {name} has shape {shape_of(data)}; it must be 2-D, (rows, width)")
    return describe(data)


cdef Table describe(cnp.ndarray data, Format format=CK_OPAQUE):
    """`format` is given if `data` holds quantised rows."""
    cdef Table table = Table.__new__(Table)
    cdef StoredTable *rows = &table.stored
    table.data, table.dtype = data, data.descr
    rows.data, rows.n_rows, rows.row_stride = data.data, data.shape[0], data.strides[0]
    rows.dtype = describe_dtype(data)
    if data.ndim == 2:
        rows.n_cols = data.shape[1]
        rows.col_stride = data.strides[1] if rows.n_cols > 1 else rows.dtype.itemsize
    if is_quantized(format):
        table.dtype, rows.dtype.format, traits = FLOAT32, format, traits_of(format)
        rows.n_cols = (rows.n_cols - traits.trailer_bytes) // traits.block_bytes
        rows.n_cols *= traits.block_values
    return table


cpdef Table describe_chunks(list chunks, format=None):
    """For C-ordered matrices of one dtype and width, which hold the rows between them."""
    cdef Table table = describe(chunks[0], CK_OPAQUE if format is None else FORMATS[format])
    cdef StoredTable *rows = &table.stored
    if len(chunks) == 1:
        return table
    table.chunks, table.row_chunks = tuple(chunks), np.empty((len(chunks), 2), np.int64)
    cdef RowChunk *row_chunks = <RowChunk *>table.row_chunks.data
    rows.n_rows, rows.row_stride = 0, table.data.shape[1] * rows.dtype.itemsize
    for i, chunk in enumerate(chunks):
        row_chunks[i] = RowChunk(rows.n_rows, <intptr_t>cnp.PyArray_DATA(chunk))
        rows.n_rows += len(chunk)
        rows.dtype.aligned &= cnp.PyArray_ISALIGNED(chunk)
    rows.row_chunks, rows.n_row_chunks = row_chunks, len(chunks)
    return table


cpdef cnp.ndarray require_quantized(op, cnp.ndarray data, format):
    """`data`, if it can be rows of the format."""
    traits = traits_of(FORMATS[format])
    if cnp.PyArray_TYPE(data) != cnp.NPY_UINT8:
        raise TypeError(f"{op}: data has dtype {data.dtype}; it must have dtype uint8")
    if data.ndim > 2:
        raise ValueError(
            f"{op}: data has shape {shape_of(data)}; it must be 2-D, so make a table of each "
            "matrix in it, such as data[0]"
        )
    if data.ndim != 2 or data.shape[1] < traits.trailer_bytes or (
        (data.shape[1] - traits.trailer_bytes) % traits.block_bytes
    ):
        row = f"whole blocks of {traits.block_bytes} bytes"
        if traits.trailer_bytes:
            row = f"codes and then {traits.trailer_bytes} bytes of scale and bias"
        raise ValueError(
            f"{op}: data has shape {shape_of(data)}; it must be 2-D, and a row of {format} is {row}"
        )
    return data


cpdef cnp.dtype working_dtype(op, name, Table table):
    """In which its rows are scored."""
    return FLOAT64 if computed_dtype(op, name, table.dtype) is FLOAT64 else FLOAT32


def table_shape(op, weight):
    table = as_table(op, "weight", weight)
    return table.stored.n_rows, table.stored.n_cols


cdef as_matrix(cnp.ndarray data):
    """A 2-D view of a table that is not empty, or None if no one stride runs through a row."""
    if data.ndim == 2:
        return data
    row_axes = sum([1 << <object>axis for axis in range(1, data.ndim)])
    return data.reshape(len(data), -1) if can_merge(row_axes, data) else None
