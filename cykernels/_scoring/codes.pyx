"""The screen's 8-bit codes of a table's rows. An index keeps them, and a search makes its own."""

cimport cython
from libc.math cimport isfinite, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.tables cimport describe_chunks
from cykernels._runtime.arrays cimport empty
from cykernels._runtime.dispatch cimport screen_kernel
from cykernels._runtime.workspace cimport Workspace, new_workspace
from cykernels._scoring.metrics cimport COSINE_BOUND, DISTANCE_BOUND, NO_BOUND, Metric
from cykernels._shared.tiles cimport get_real, set_real
from cykernels._simd.api cimport (
    CK_MAX_SCREENED_COLS, Encoding, RowChunk, Rows, Selection, StoredTable, Tile, chunk_of,
    number_at,
)

from cykernels._inputs.arguments import FLOAT32, FLOAT64

cdef enum:
    MIN_COLS = 16  # In narrower rows, the bounds would take longer than the products.
    N_CENTRE_ROWS = 32


cdef bint can_encode(Metric metric) noexcept:
    """Encoding takes whole rows, which must be in place if they are too wide to stage."""
    return screen_kernel and metric.bound != NO_BOUND and (
        MIN_COLS <= metric.n_cols <= CK_MAX_SCREENED_COLS
        and not (metric.is_chunked() and metric.stages_rows(metric.queries.n_rows))
    )


cdef Codes new_codes(Metric metric, cnp.ndarray centre=None):
    cdef Codes codes = Codes.__new__(Codes)
    codes.kernel, codes.bound = screen_kernel, metric.bound
    codes.centre = find_centre(metric) if centre is None else centre
    return codes


@cython.final
@cython.no_gc
cdef class Codes:
    @property
    def screen(self):
        return self.kernel.name.decode()

    def with_panels(self, list chunks):
        """Each chunk has the codes of a multiple of CK_MAX_PANEL_ROWS rows."""
        cdef Codes codes = Codes.__new__(Codes)
        codes.kernel, codes.bound, codes.centre = self.kernel, self.bound, self.centre
        codes.panels = describe_chunks(chunks)
        return codes

    cdef bint are_usable(self) noexcept:
        return self.kernel == screen_kernel

    cdef int64_t count_adjacent(self, int64_t place) noexcept nogil:
        """How many places from this one on have their codes together in memory."""
        cdef const StoredTable *kept = &self.panels.stored
        cdef const RowChunk *chunk = chunk_of(kept, place) if kept.row_chunks else NULL
        if chunk and chunk + 1 < kept.row_chunks + kept.n_row_chunks:
            return chunk[1].first_row - place
        return max(kept.n_rows - place, 0)

    cdef void encode(self, const Rows *rows, bint is_query, char *work, char *out) noexcept nogil:
        cdef bint normalizes = self.bound == COSINE_BOUND
        cdef bint is_distance = self.bound == DISTANCE_BOUND
        cdef Encoding how = Encoding(is_query, normalizes, is_distance, self.centre.data, work)
        self.kernel.encode_rows(rows, &how, out)


cdef cnp.ndarray find_centre(Metric metric):
    """For a distance, the mean of a few rows. Otherwise its direction, in float32."""
    cdef int64_t n_cols = metric.n_cols, size = metric.itemsize, i
    cdef Workspace space = new_workspace(1, 2, n_cols, size)
    cdef char *total = <char *>memset(space.data, 0, n_cols * size)
    cdef Tile values = Tile(space.buffer(0, 1), 1, n_cols, 0, metric.queries.format, False, False)
    cdef Selection rows = metric.source.select(0, min(metric.source.n_rows, N_CENTRE_ROWS))
    rows.step = metric.source.n_rows // rows.count
    for i in range(rows.count):
        row = number_at(&rows, i)
        metric.simd.decode_rows(metric.source.stored, &row, NULL, 0, values)
        metric.simd.add(total, values.data, n_cols)
    cdef double squares = 0, mean
    for i in range(n_cols):
        mean = get_real(total, i, size) / rows.count
        mean = mean if isfinite(mean) else 0
        set_real(total, i, size, mean)
        squares += mean * mean
    cdef bint is_point = metric.bound == DISTANCE_BOUND
    cdef cnp.ndarray centre = empty((n_cols,), FLOAT64 if is_point and size == 8 else FLOAT32)
    for i in range(n_cols):
        mean = get_real(total, i, size)
        if not is_point:  # Squares that have underflowed would give a length that is not 1.
            mean = mean / sqrt(squares) if squares > 1e-280 else 0
        set_real(centre.data, i, centre.itemsize, mean)
    return centre
