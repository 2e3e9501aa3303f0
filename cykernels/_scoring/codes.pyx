"""The screen's 8-bit codes of a table's rows. An index keeps them, and a search makes its own."""

cimport cython
cimport numpy as cnp
from libc.math cimport isfinite, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from cykernels._inputs.results cimport result_for
from cykernels._runtime.dispatch cimport screen_kernel
from cykernels._runtime.workspace cimport Workspace, new_workspace
from cykernels._scoring.metrics cimport COSINE_BOUND, DISTANCE_BOUND, NO_BOUND, Metric
from cykernels._shared.tiles cimport get_real, round_up, set_real
from cykernels._simd.api cimport (
    CK_MAX_PANEL_ROWS, CK_MAX_SCREENED_COLS, Encoding, Rows, Selection, Tile,
    encoded_bytes, number_at,
)

import numpy as np

cnp.import_array()

cdef enum:
    MIN_COLS = 16  # In narrower rows, the bounds would take longer than the products.
    N_CENTRE_ROWS = 32


cdef bint can_encode(Metric metric) noexcept:
    """Encoding takes whole rows, which must be in place if they are too wide to stage."""
    return screen_kernel and metric.bound != NO_BOUND and (
        MIN_COLS <= metric.n_cols <= CK_MAX_SCREENED_COLS
        and not (metric.is_chunked() and metric.stages_rows(metric.queries.n_rows))
    )


cdef Codes new_codes(Metric metric):
    cdef Codes codes = Codes.__new__(Codes)
    codes.kernel, codes.bound, codes.centre = screen_kernel, metric.bound, find_centre(metric)
    return codes


@cython.final
@cython.no_gc
cdef class Codes:
    cdef bint are_usable(self) noexcept:
        return self.kernel == screen_kernel

    cdef keep_panels(self, op, int64_t n_rows, int64_t n_cols):
        """Make room for every row."""
        shape = round_up(n_rows, CK_MAX_PANEL_ROWS), encoded_bytes(n_cols, False)
        self.panel_array = result_for(op, None, shape, np.dtype(np.uint8))
        self.panels = cnp.PyArray_BYTES(self.panel_array)

    cdef void encode(self, const Rows *rows, bint is_query, char *work, char *out) noexcept nogil:
        cdef bint normalizes = self.bound == COSINE_BOUND
        cdef bint is_distance = self.bound == DISTANCE_BOUND
        cdef Encoding how = Encoding(is_query, normalizes, is_distance, self.centre.data, work)
        self.kernel.encode_rows(rows, &how, out)


cdef Workspace find_centre(Metric metric):
    """For a distance, the mean of a few rows. Otherwise its direction, in float32."""
    cdef int64_t n_cols = metric.n_cols, size = metric.itemsize, i
    cdef Workspace space = new_workspace(1, 2, n_cols, size)
    cdef char *centre = <char *>memset(space.data, 0, n_cols * size)
    cdef Tile values = Tile(space.buffer(0, 1), 1, n_cols, 0, metric.queries.format, False, False)
    cdef Selection rows = metric.source.select(0, min(metric.source.n_rows, N_CENTRE_ROWS))
    rows.step = metric.source.n_rows // rows.count
    for i in range(rows.count):
        row = number_at(&rows, i)
        metric.simd.decode_rows(metric.source.stored, &row, NULL, 0, values)
        metric.simd.add(centre, values.data, n_cols)
    cdef double squares = 0, total
    for i in range(n_cols):
        total = get_real(centre, i, size)
        total = total if isfinite(total) else 0
        set_real(centre, i, size, total / rows.count)
        squares += (total / rows.count) ** 2
    if metric.bound == DISTANCE_BOUND:
        return space
    for i in range(n_cols):
        # Squares that have underflowed would give a direction whose length is not 1.
        (<float *>centre)[i] = get_real(centre, i, size) / sqrt(squares) if squares > 1e-280 else 0
    return space
