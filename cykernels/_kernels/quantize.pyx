"""quantize: a table's rows to a quantised format, and back."""

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange
from libc.math cimport INFINITY, fabs, floor, isnan, log10
from libc.stdint cimport int64_t

from cykernels._inputs.arguments cimport computed_dtype
from cykernels._inputs.results cimport result_for
from cykernels._inputs.tables cimport as_table, bytes_of_blocks, is_quantized
from cykernels._inputs.views cimport matrix_view
from cykernels._kernels.embedding cimport embed
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.threads cimport Team, enter_team, finish_team, start_team
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.tiles cimport byte, load_rows
from cykernels._simd.api cimport Format, traits_of

import numpy as np

from cykernels._inputs.arguments import SLICE_SIZE
from cykernels._inputs.tables import FORMATS


def quantize(op, weight, format_name):
    """Returns the stored rows."""
    source = as_table(op, "weight", weight)
    if is_quantized(source.stored.dtype.format):
        raise TypeError(f"{op}: weight is quantised already; pass its dequantize()")
    computed_dtype(op, "weight", source.dtype)
    table = source.stored
    cdef Format format = FORMATS[format_name]
    traits = traits_of(format)
    cdef int64_t width = table.n_cols
    if width % traits.block_values:
        fitting = [name for name, i in FORMATS.items() if width % traits_of(i).block_values == 0]
        raise ValueError(
            f"{op}: weight has width {width}, and {format_name} needs a multiple of "
            f"{traits.block_values}; the formats that fit are {', '.join(fitting)}"
        )
    shape = table.n_rows, bytes_of_blocks(format, width) + traits.trailer_bytes
    data = result_for(op, None, shape, np.dtype(np.uint8))
    if not source.data.size:
        data.fill(0)
        return data
    cdef double largest = 0
    for rows in source.arrays():
        largest = search_largest(matrix_view(rows), largest, traits.least_size)
    if 0 < largest < traits.least_size:
        raise ValueError(
            f"{op}: the largest magnitude in weight is {largest:.2g}, and {format_name} needs "
            f"{traits.least_size:g} or more; multiply weight by 1e{-floor(log10(largest)):.0f}, "
            "and divide what you compute from it"
        )
    step, end = max(1, SLICE_SIZE // width), 0
    for rows in [each[i:i + step] for each in source.arrays() for i in range(0, len(each), step)]:
        start, end = end, end + len(rows)
        refused = np.empty(len(rows), np.uint8)
        encode_rows(matrix_view(rows), format, data[start:end], refused)
        if refused.any():
            raise ValueError(
                f"{op}: row {start + refused.argmax()} of weight cannot be stored as "
                f"{format_name}; its values must be finite, and {traits.limits.decode()}"
            )
        PyErr_CheckSignals()
    return data


cdef double search_largest(const byte[:, :] table, double largest, double enough) except -1:
    """The largest magnitude so far, with NaN as infinite. It stops once that is `enough`."""
    cdef int64_t width = table.shape[1], row, col
    cdef double[:, :, ::1] buffer = new_workspace(1, 1, width, 8)
    for row in range(table.shape[0]):
        values = <const double *>load_rows(table, row, 1, &buffer[0, 0, 0]).data
        for col in range(width):
            largest = INFINITY if isnan(values[col]) else max(largest, fabs(values[col]))
            if largest >= enough:
                return largest
        PyErr_CheckSignals()
    return largest


cdef int encode_rows(
    const byte[:, :] table, Format format, byte[:, ::1] out, byte[::1] refused
) except -1:
    """A task is a row. `refused` marks those that the format cannot hold."""
    cdef int64_t row, n_rows = table.shape[0], width = table.shape[1]
    # The K formats, which have the largest blocks, search for their scales.
    cdef double value_time = 10 if traits_of(format).block_values == 256 else 0.5
    cdef Team team = start_team(n_rows * (30 + value_time * width), n_rows)
    cdef float[:, :, ::1] buffers = new_workspace(team.n_threads, 1, width, 4)
    for row in prange(
        n_rows, nogil=True, num_threads=team.n_threads, schedule="dynamic", chunksize=team.chunksize
    ):
        values = load_rows(table, row, 1, &buffers[enter_team(&team), 0, 0])
        refused[row] = simd_for(4).encode_row(values.data, width, format, <char *>&out[row, 0])
    finish_team(team)
    return 0


def dequantize(weight):
    op = "dequantize"
    table = as_table(op, "weight", weight)
    ids = np.arange(table.stored.n_rows)
    return embed(op, ids, ids.shape, table, None, None, None)
