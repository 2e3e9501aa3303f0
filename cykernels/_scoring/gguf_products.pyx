"""The products with a table in a block format, whose rows are unpacked and not decoded."""

from cython.parallel cimport prange
from libc.stdint cimport int64_t, uintptr_t

from cykernels._inputs.tables cimport row_bytes_of
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.threads cimport Team, enter_team, finish_team, start_team
from cykernels._runtime.workspace cimport Workspace, new_workspace
from cykernels._scoring.products cimport (
    CACHED_BLOCK_BYTES, MAX_CACHED_ROWS, Loaded, Product, share_of_next_block,
)
from cykernels._scoring.sources cimport RowSource
from cykernels._scoring.tasks cimport FEW_QUERIES
from cykernels._shared.tiles cimport round_up
from cykernels._simd.api cimport (
    CK_MAX_PANEL_ROWS, CK_QUERY_GROUP, CK_UNPACKED_BYTES, Format, Rows, Selection, number_at,
    traits_of,
)

cdef enum:
    MAX_UNPACKED_COLS = 1 << 15  # Wider rows are decoded.
    MAX_FLOAT_QUERIES = 4  # For more, it is faster to decode the rows once.
    MIN_QUANTIZING_ROWS = 64  # With fewer, quantising many queries costs more than it saves.

cdef double UNPACKING_TIME = 0.01, PRODUCT_TIME_PER_BIT = 0.0006  # Nanoseconds for each value.


cdef Product choose_gguf_product(RowSource source, Rows queries, int query_bits):
    """None for a table in another format, or where decoding its rows is faster."""
    cdef Format format = source.stored.dtype.format
    if not traits_of(format).sub_block_values or queries.n_cols > MAX_UNPACKED_COLS:
        return None
    simd = simd_for(4)
    if query_bits == 8 and traits_of(format).code_bits > simd.max_byte_code_bits:
        query_bits = 16
    cdef Workspace quantized = None
    if query_bits and source.n_runs == 1 and (
        queries.n_rows < FEW_QUERIES
        or (query_bits == 8 or simd.quantizes_many_queries) and source.n_rows >= MIN_QUANTIZING_ROWS
    ):
        quantized = quantize_queries(queries, format, query_bits)
    if quantized is None and source.n_runs == 1 and queries.n_rows > MAX_FLOAT_QUERIES:
        return None
    cdef GgufProduct product
    if quantized is not None and queries.n_rows > CK_QUERY_GROUP:
        product = GgufPanelProduct.__new__(GgufPanelProduct)
    else:
        product = GgufProduct.__new__(GgufProduct)
    product.quantized, product.query_bits = quantized, query_bits
    return product


cdef class GgufProduct(Product):
    """For one group of queries, in floats or integers. It unpacks the rows as it multiplies."""

    cdef Workspace quantized  # All the queries, or None.
    cdef int query_bits
    cdef Workspace unpacked

    cdef bind(self, RowSource source, Rows queries):
        Product.bind(self, source, queries)
        self.format, self.row_unit = source.stored.dtype.format, CK_MAX_PANEL_ROWS
        row_bytes = 4 * self.n_cols if self.stages_rows(1) else row_bytes_of(source.stored)
        n_rows = min(CACHED_BLOCK_BYTES // row_bytes, MAX_CACHED_ROWS)
        self.block_rows = round_up(n_rows, CK_MAX_PANEL_ROWS)

    cdef double estimate_time(self) noexcept:
        """It must not be far too high, or the back-off takes stalled threads for a gain."""
        cdef double n_values = <double>self.source.n_runs * self.source.n_rows * self.n_cols
        if self.quantized is None:
            return Product.estimate_time(self) + 0.05 * n_values
        value_time = UNPACKING_TIME + self.queries.n_rows * self.query_bits * PRODUCT_TIME_PER_BIT
        return self.source.n_rows * self.source.row_time(self.format) + n_values * value_time

    cdef allocate(self, int n_threads, int64_t max_queries, int64_t max_rows):
        Product.allocate(self, n_threads, max_queries, max_rows)
        self.unpacked = new_workspace(n_threads, 1, self.unpacked_bytes(max_rows) // 4, 4)

    cdef int64_t unpacked_bytes(self, int64_t max_rows) noexcept:
        return CK_UNPACKED_BYTES

    cdef const float *quantized_at(self, int64_t query) noexcept nogil:
        length = self.simd.quantized_length(self.format, self.n_cols, self.query_bits)
        return <const float *>self.quantized.data + query * length

    cdef void multiply(
        self, int thread, const Loaded *chunk, Selection queries, int64_t slot, char *out,
        int64_t step,
    ) noexcept nogil:
        cdef int64_t first = number_at(&queries, 0)
        cdef char *work = self.unpacked.buffer(thread, 0)
        if self.quantized is None:
            self.simd.score_gguf(
                <const float *>self.query_at(first, 0), self.n_cols, queries.count, &chunk.rows,
                work, <float *>out, step,
            )
        else:
            self.simd.score_quantized(
                self.quantized_at(first), queries.count, self.query_bits, &chunk.rows, work,
                <float *>out, step,
            )


cdef class GgufPanelProduct(GgufProduct):
    """For more queries, in integers. A block is unpacked once for all of them."""

    cdef bind(self, RowSource source, Rows queries):
        GgufProduct.bind(self, source, queries)
        n_rows = CACHED_BLOCK_BYTES // self.simd.unpacked_row_bytes(self.format, self.n_cols)
        if queries.n_rows < FEW_QUERIES:  # Memory then matters too, and the next block needs room.
            n_rows //= 2
        self.block_rows = min(self.block_rows, max(n_rows // self.row_unit, 1) * self.row_unit)

    cdef int64_t unpacked_bytes(self, int64_t max_rows) noexcept:
        row_bytes = self.simd.unpacked_row_bytes(self.format, self.n_cols)
        return round_up(max_rows, CK_MAX_PANEL_ROWS) * row_bytes

    cdef void load_chunk(
        self, int thread, Selection queries, Selection rows, Loaded *chunk
    ) noexcept nogil:
        Product.load_chunk(self, thread, queries, rows, chunk)
        self.simd.unpack_panels(&chunk.rows, self.unpacked.buffer(thread, 0))

    cdef void multiply(
        self, int thread, const Loaded *chunk, Selection queries, int64_t slot, char *out,
        int64_t step,
    ) noexcept nogil:
        cdef int64_t n_bytes
        cdef uintptr_t ahead = share_of_next_block(chunk, slot, queries.count, &n_bytes)
        self.simd.score_unpacked(
            self.quantized_at(queries.first), queries.count, self.query_bits, &chunk.rows,
            self.unpacked.buffer(thread, 0), ahead, n_bytes, <float *>out, step,
        )


cdef Workspace quantize_queries(Rows queries, Format format, int bits):
    """The queries in integers, or None if one cannot be quantised. A task is a query."""
    simd = simd_for(4)
    cdef int64_t i, width = queries.n_cols, length = simd.quantized_length(format, width, bits)
    cdef Workspace space = new_workspace(1, 1, queries.n_rows * length, 4)
    cdef const float *x = <const float *>queries.data
    cdef float *out = <float *>space.data
    cdef Team team = start_team(0.2 * queries.n_rows * width, queries.n_rows)
    cdef int failed = False
    if team.is_brief:
        for i in range(queries.n_rows):
            failed |= not simd.quantize_query(x + i * width, width, format, bits, out + i * length)
        return None if failed else space
    for i in prange(queries.n_rows, nogil=True, num_threads=team.n_threads, schedule="static"):
        enter_team(&team)
        failed |= not simd.quantize_query(x + i * width, width, format, bits, out + i * length)
    finish_team(team)
    return None if failed else space
