"""A table's rows to 8 or 4 bits."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t

from cykernels._kernels.kernel cimport Kernel
from cykernels._kernels.matrix cimport Matrix, Window, rows_of
from cykernels._simd.api cimport CK_F32, CK_Q4, CK_Q8, ck_block, ck_format

import numpy as np

cnp.import_array()


@cython.final
@cython.no_gc
cdef class Quantize(Kernel):
    """A task is a row."""

    cdef Matrix table, out
    cdef ck_format format
    cdef unsigned char[::1] refused
    cdef int64_t buffer, spare

    cdef void work(self, int64_t first, int64_t last, char *scratch) noexcept nogil:
        cdef int64_t row, width = self.table.minor.size
        cdef ck_block values
        for row in range(first, last):
            values = self.table.read(
                Window(row, 1, 0, width), CK_F32, scratch + self.buffer, scratch + self.spare
            )
            self.refused[row] = self.reals.quantize(
                values.data, width, self.format, self.out.at(row * self.out.minor.size)
            )


def quantize(cnp.ndarray table, int bits, cnp.ndarray out):
    """Fill `out` from a table with values. Returns the first row that cannot be held, or -1."""
    cdef Quantize kernel = Quantize.__new__(Quantize)
    kernel.compute_in(False)
    kernel.table, kernel.out = rows_of(table), rows_of(out)
    kernel.format = CK_Q8 if bits == 8 else CK_Q4
    cdef int64_t rows = kernel.table.major.size, width = kernel.table.minor.size
    kernel.buffer, kernel.spare = kernel.reserve(4 * width), kernel.reserve(8 * width)
    refused = np.empty(rows, np.uint8)
    kernel.refused = refused
    kernel.run(rows, rows * (30 + 0.5 * width))
    return int(refused.argmax()) if refused.any() else -1
