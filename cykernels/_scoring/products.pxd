from libc.stdint cimport int64_t, uintptr_t

from cykernels._runtime.workspace cimport Workspace
from cykernels._scoring.reductions cimport Scores
from cykernels._scoring.sources cimport RowSource
from cykernels._scoring.tasks cimport Split
from cykernels._simd.api cimport (
    CK_F32, CK_F64, CK_MIN_WIDE_COLS, Format, Rows, Selection, Simd, real,
)


cdef enum:
    STREAMED_BLOCK_BYTES = 2 << 20  # Long runs of memory are read faster than short ones.
    CACHED_BLOCK_BYTES = 192 << 10  # Rows that are read more than once should stay in L2.
    # A group's scores fit in L1, or nearly.
    MAX_STREAMED_ROWS = 2000
    MAX_CACHED_ROWS = 448

cdef struct Loaded:  # What a thread has ready to multiply.
    Rows rows
    int64_t col  # Their first column.
    int64_t n_queries  # That they are for.


cdef class Product:
    cdef const Simd *simd
    cdef RowSource source
    cdef Rows queries  # The call's, which its kernel keeps.
    cdef int64_t n_cols, itemsize
    # A subclass chooses these.
    cdef Format format  # In which rows are loaded.
    cdef int64_t chunk_cols  # Very wide rows are taken a chunk at a time, to keep buffers small.
    cdef int64_t block_rows, row_unit, max_queries
    cdef Workspace loaded, sums

    cdef bind(self, RowSource source, Rows queries)
    cdef double estimate_time(self) noexcept
    cdef Split plan_split(self, int64_t n_tasks, int64_t n_threads) noexcept
    cdef bint stages_rows(self, int64_t n_queries) noexcept
    cdef allocate(self, int n_threads, int64_t max_queries, int64_t max_rows)
    cdef void start(self, int thread, Selection queries) noexcept nogil
    cdef void load(self, int thread, Selection queries, Selection rows) noexcept nogil
    cdef void score(self, int thread, Scores *scores, int64_t slot) noexcept nogil

    cdef void load_chunk(
        self, int thread, Selection queries, Selection rows, Loaded *chunk
    ) noexcept nogil
    cdef void multiply(
        self, int thread, const Loaded *chunk, Selection queries, int64_t slot, char *out,
        int64_t step,
    ) noexcept nogil

    cdef inline int64_t cols_from(self, int64_t col) noexcept nogil:
        """The width of the chunk that starts there. The last takes in a narrow rest."""
        left = self.n_cols - col
        return left if left < self.chunk_cols + CK_MIN_WIDE_COLS else self.chunk_cols

    cdef inline int64_t max_chunk_cols(self) noexcept nogil:
        return min(self.n_cols, self.chunk_cols + CK_MIN_WIDE_COLS)

    cdef inline bint is_chunked(self) noexcept nogil:
        return self.n_cols >= self.chunk_cols + CK_MIN_WIDE_COLS

    cdef inline const char *query_at(self, int64_t query, int64_t col) noexcept nogil:
        return self.queries.data + query * self.queries.stride + col * self.itemsize


cdef inline Rows as_rows(const real *data, int64_t n_rows, int64_t n_cols) noexcept nogil:
    return Rows(
        <const char *>data, n_rows, n_cols, n_cols * sizeof(real),
        CK_F64 if real is double else CK_F32, True, NULL,
    )


cdef inline uintptr_t share_of_next_block(
    const Loaded *chunk, int64_t slot, int64_t n_queries, int64_t *n_bytes
) noexcept nogil:
    """The address and size of what the queries from `slot` on prefetch as they are multiplied."""
    cdef int64_t block_bytes = max(chunk.rows.n_rows * chunk.rows.stride, 0)
    cdef int64_t share = 0 if chunk.rows.in_cache else block_bytes // chunk.n_queries
    n_bytes[0] = n_queries * share
    return <uintptr_t>chunk.rows.data + <uintptr_t>(block_bytes + slot * share)


cdef inline double product_time(int64_t n_cols, int64_t size) noexcept:
    """About how many nanoseconds a pair takes."""
    return 0.006 * size * n_cols + 0.5
