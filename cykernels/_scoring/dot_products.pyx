"""The products of linear and the fused loss: the fastest for each number of queries and format.

They differ in the order of their sums, and so in the last bits. Each takes a run of queries.
"""

from libc.stdint cimport int64_t, uintptr_t

from cykernels._inputs.tables cimport is_quantized, reads_in_place, row_bytes_of
from cykernels._runtime.dispatch cimport copy, simd_for
from cykernels._runtime.workspace cimport Workspace, new_workspace
from cykernels._scoring.gguf_products cimport choose_gguf_product
from cykernels._scoring.products cimport (
    CACHED_BLOCK_BYTES, MAX_CACHED_ROWS, MAX_STREAMED_ROWS, STREAMED_BLOCK_BYTES, Loaded, Product,
    share_of_next_block,
)
from cykernels._scoring.sources cimport RowSource
from cykernels._scoring.tasks cimport FEW_QUERIES
from cykernels._shared.tiles cimport round_up
from cykernels._simd.api cimport (
    CK_F64, CK_MAX_PANEL_ROWS, Format, Rows, Selection, StoredTable, Strided, Tile, has_fused_loops,
    number_at, row_address,
)

cdef enum:  # Beyond these, rows are cut into chunks.
    MAX_PANEL_BYTES = 1 << 20
    MAX_UNCUT_BYTES = 2 << 20  # Of the packed queries, or of the fewest rows that are staged.

cdef enum:  # For panels of queries.
    MAX_QUERY_LANES = 96
    MIN_TABLE_SIDE = 256  # With fewer rows or columns, the transposes take too long.


cdef Product choose_dot_product(RowSource source, Rows queries, int query_bits):
    """Against a block format, the queries may be quantised to `query_bits`, unless that is 0."""
    cdef const StoredTable *table = source.stored
    cdef int64_t n_queries = queries.n_rows if source.n_runs == 1 else 1  # In a task.
    cdef int64_t size = 8 if queries.format == CK_F64 else 4
    cdef Product product = choose_gguf_product(source, queries, query_bits)
    if product is None and source.n_runs == 1 and (
        is_column_major(table, queries.format)
        or suits_panels(n_queries, <double>table.n_cols / simd_for(size).lanes, table)
    ):
        if suits_query_panels(source, queries, size):
            product = QueryPanelProduct.__new__(QueryPanelProduct)
        else:
            product = PanelProduct.__new__(PanelProduct)
    if product is None:
        product = RowProduct.__new__(RowProduct)
    product.bind(source, queries)
    if source.n_runs > 1:
        product.max_queries, product.block_rows = 1, min(product.block_rows, MAX_CACHED_ROWS)
    return product


cdef bint suits_panels(int64_t n_queries, double n_vectors, const StoredTable *table) noexcept:
    """Whether packing a row of so many vectors repays its cost. Measured on widths of 2 to 8192.

    Without it, each score ends in a horizontal sum, which counts most in a narrow row, and each
    pair of queries unpacks the codes again.
    """
    most = 7 if is_quantized(table.dtype.format) else 12
    return n_queries > max(1, most * (n_vectors + 0.5) / (n_vectors + 6))


cdef bint suits_query_panels(RowSource source, Rows queries, int64_t size) noexcept:
    """Measured on 4 to 96 queries. The wider the vectors, the more it is memory that sets the
    speed, and the more of their lanes may be idle."""
    cdef int64_t lanes = simd_for(size).lanes, n_lanes = round_up(queries.n_rows, lanes)
    return (
        n_lanes <= MAX_QUERY_LANES and 32 * (n_lanes - queries.n_rows) <= lanes * n_lanes
        and min(source.n_rows, queries.n_cols) >= MIN_TABLE_SIDE
        and queries.n_cols * size * simd_for(size).panel_rows <= MAX_PANEL_BYTES
        and source.is_in_order and not source.stored.row_chunks
        and source.is_in_place(queries.format, queries.n_cols)
    )


cdef bint is_column_major(const StoredTable *table, Format working) noexcept:
    return table.dtype.format == working and not table.dtype.swapped and (
        table.row_stride == table.dtype.itemsize != table.col_stride
    )


cdef Format loaded_format(const StoredTable *table, Format working) noexcept:
    """Strided codes are staged as codes, so that strides change no score."""
    cdef Format format = table.dtype.format
    if reads_in_place(table, working) or is_quantized(format) and has_fused_loops(format, working):
        return format
    return working


cdef inline int64_t small_chunk_cols(int64_t size) noexcept:
    return CACHED_BLOCK_BYTES // (CK_MAX_PANEL_ROWS * size)


cdef class RowProduct(Product):
    """For one group of queries. The lanes run along the rows, which are read as they are stored."""

    cdef Workspace packed

    cdef bind(self, RowSource source, Rows queries):
        Product.bind(self, source, queries)
        self.format = loaded_format(source.stored, queries.format)
        for query in range(queries.n_rows if is_quantized(self.format) else 0):
            if not self.simd.suits_codes(self.query_at(query, 0), self.n_cols):
                self.format = queries.format
        cdef bint is_staged = self.stages_rows(1)
        cdef int64_t n_whole = self.row_unit if is_staged else queries.n_rows // source.n_runs
        if n_whole * self.n_cols * self.itemsize > MAX_UNCUT_BYTES:
            self.chunk_cols, self.block_rows = small_chunk_cols(self.itemsize), CK_MAX_PANEL_ROWS
            return
        if is_staged:
            n_rows = CACHED_BLOCK_BYTES // (self.n_cols * self.itemsize)
        else:
            n_rows = STREAMED_BLOCK_BYTES // row_bytes_of(source.stored)
        self.block_rows = min(round_up(n_rows + 1, self.row_unit), MAX_STREAMED_ROWS)

    cdef allocate(self, int n_threads, int64_t max_queries, int64_t max_rows):
        Product.allocate(self, n_threads, max_queries, max_rows)
        length = max_queries * self.simd.packed_length(self.format, self.max_chunk_cols())
        self.packed = new_workspace(n_threads, 1, length, self.itemsize)

    cdef void start(self, int thread, Selection queries) noexcept nogil:
        if not self.is_chunked():
            self.pack(thread, queries, 0)

    cdef void load_chunk(
        self, int thread, Selection queries, Selection rows, Loaded *chunk
    ) noexcept nogil:
        Product.load_chunk(self, thread, queries, rows, chunk)
        if self.is_chunked():
            self.pack(thread, queries, chunk.col)

    cdef void pack(self, int thread, Selection queries, int64_t col) noexcept nogil:
        cdef int64_t n_cols = self.cols_from(col), i
        cdef int64_t stride = self.simd.packed_length(self.format, n_cols) * self.itemsize
        for i in range(queries.count):
            query, packed = number_at(&queries, i), self.packed.buffer(thread, 0) + i * stride
            self.simd.pack_query(self.query_at(query, col), n_cols, self.format, packed)

    cdef void multiply(
        self, int thread, const Loaded *chunk, Selection queries, int64_t slot, char *out,
        int64_t step,
    ) noexcept nogil:
        self.simd.score_rows(self.packed.buffer(thread, 0), queries.count, &chunk.rows, out, step)


cdef class PanelProduct(Product):
    """For many queries. As in a matrix product, a block is first packed, with a row to a lane."""

    cdef Workspace panels
    cdef bint is_column_major

    cdef bind(self, RowSource source, Rows queries):
        Product.bind(self, source, queries)
        self.format, self.row_unit = loaded_format(source.stored, queries.format), CK_MAX_PANEL_ROWS
        self.is_column_major = is_column_major(source.stored, queries.format)
        cdef int64_t row_bytes = self.n_cols * self.itemsize, n_bytes = CACHED_BLOCK_BYTES
        cdef int64_t panel_rows = self.simd.panel_rows
        if row_bytes * panel_rows > MAX_PANEL_BYTES:
            self.chunk_cols, self.block_rows = small_chunk_cols(self.itemsize), CK_MAX_PANEL_ROWS
            return
        if queries.n_rows < FEW_QUERIES and not self.is_column_major:
            n_bytes //= 2  # Memory then matters too, and the next block needs room in L2.
        self.block_rows = max(min(n_bytes // row_bytes, MAX_CACHED_ROWS) // panel_rows, 1)
        self.block_rows *= panel_rows

    cdef allocate(self, int n_threads, int64_t max_queries, int64_t max_rows):
        Product.allocate(self, n_threads, max_queries, max_rows)
        length = round_up(max_rows, self.simd.panel_rows) * self.max_chunk_cols()
        self.panels = new_workspace(n_threads, 1, length, self.itemsize)

    cdef void load_chunk(
        self, int thread, Selection queries, Selection rows, Loaded *chunk
    ) noexcept nogil:
        cdef const StoredTable *table = self.source.stored
        cdef char *panels = self.panels.buffer(thread, 0)
        if self.is_column_major and not rows.ids:
            chunk.rows = Rows(NULL, rows.count, self.cols_from(chunk.col), 0, self.format, 1, NULL)
            first = row_address(table, rows.first) + chunk.col * table.col_stride
            self.simd.pack_columns(first, rows.count, chunk.rows.n_cols, table.col_stride, panels)
        else:
            Product.load_chunk(self, thread, queries, rows, chunk)
            self.simd.pack_panels(&chunk.rows, panels)

    cdef void multiply(
        self, int thread, const Loaded *chunk, Selection queries, int64_t slot, char *out,
        int64_t step,
    ) noexcept nogil:
        cdef Rows x = self.queries
        x.data = self.query_at(queries.first, chunk.col)
        x.n_rows, x.n_cols = queries.count, chunk.rows.n_cols
        cdef int64_t n_bytes
        cdef uintptr_t ahead = share_of_next_block(chunk, slot, queries.count, &n_bytes)
        self.simd.score_panels(
            &x, self.panels.buffer(thread, 0), chunk.rows.n_rows, ahead,
            0 if self.is_chunked() else n_bytes, out, step,
        )


cdef class QueryPanelProduct(Product):
    """For a few dozen queries, which are packed with one to a lane. The rows are read in place, and
    without a pause, which keeps the memory busy."""

    cdef Workspace panels, scores

    cdef bind(self, RowSource source, Rows queries):
        Product.bind(self, source, queries)
        n_rows = CACHED_BLOCK_BYTES // (self.n_cols * self.itemsize)
        self.block_rows = self.row_unit = 48  # Whole tiles of 6 rows, and whole vectors.
        self.block_rows *= min(max(n_rows // self.row_unit, 1), 4)

    cdef allocate(self, int n_threads, int64_t max_queries, int64_t max_rows):
        Product.allocate(self, n_threads, max_queries, max_rows)
        n_lanes = round_up(max_queries, self.simd.lanes)
        self.panels = new_workspace(n_threads, 1, n_lanes * self.n_cols, self.itemsize)
        self.scores = new_workspace(n_threads, 2, n_lanes * max_rows, self.itemsize)

    cdef void start(self, int thread, Selection queries) noexcept nogil:
        cdef Tile x = Tile(
            <char *>self.query_at(queries.first, 0), queries.count, self.n_cols,
            self.queries.stride, self.format, False, False,
        )
        self.simd.pack_query_panels(x, 1, self.panels.buffer(thread, 0))

    cdef void load_chunk(
        self, int thread, Selection queries, Selection rows, Loaded *chunk
    ) noexcept nogil:
        """It scores all the groups at once."""
        Product.load_chunk(self, thread, queries, rows, chunk)
        cdef Tile scores = Tile(
            self.scores.buffer(thread, 0), queries.count, rows.count, rows.count * self.itemsize,
            self.format, False, False,
        )
        self.simd.score_query_panels(
            self.panels.buffer(thread, 0), &chunk.rows, self.scores.buffer(thread, 1), scores
        )

    cdef void multiply(
        self, int thread, const Loaded *chunk, Selection queries, int64_t slot, char *out,
        int64_t step,
    ) noexcept nogil:
        cdef int64_t size = self.itemsize, stride = chunk.rows.n_rows * size
        scores = Strided(self.scores.buffer(thread, 0) + slot * stride, stride, size)
        copy(Strided(out, step * size, size), scores, queries.count, chunk.rows.n_rows, size, False)
