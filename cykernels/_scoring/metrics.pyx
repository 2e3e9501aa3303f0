"""The products of the searches. A pair's score depends only on the two vectors.

`_simd/exact` adds up a term over the columns, and a metric's `score` turns that sum into the
score. The width of a chunk is part of the order of the sum, so it is a constant.
"""

from libc.math cimport copysign, sqrt
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memset

from cykernels._inputs.arguments cimport as_choice
from cykernels._inputs.tables cimport is_quantized, reads_in_place, row_bytes_of
from cykernels._runtime.workspace cimport Workspace, new_workspace
from cykernels._scoring.products cimport (
    CACHED_BLOCK_BYTES, MAX_CACHED_ROWS, MAX_STREAMED_ROWS, STREAMED_BLOCK_BYTES, Loaded, Product,
)
from cykernels._scoring.reductions cimport Scores, scores_of
from cykernels._scoring.sources cimport RowSource
from cykernels._scoring.tasks cimport FEW_QUERIES, count_groups, group_at
from cykernels._shared.tiles cimport TILE_BYTES, get_real, round_up, set_real
from cykernels._simd.api cimport (
    CK_MAX_PANEL_ROWS, CK_MIN_WIDE_COLS, CK_NONE_PASS, CK_QUERY_GROUP, CK_SOME_OUT_OF_RANGE,
    Format, Rows, ScaledSums, Selection, Term, Tile, number_at, traits_of,
)


cdef extern from "api.h" nogil:
    const Term CK_PRODUCT, CK_SQUARE, CK_SQUARED_DIFFERENCE

cdef enum:
    CHUNK_BYTES = 16 << 10
    MAX_CONVERTING_QUERIES = 6  # For more, it is faster to decode the rows once.
    PREFETCHING_QUERIES = 2 * CK_QUERY_GROUP  # A task's first ones prefetch the next block.
    RESCALED_COLS = 256  # At a time. It is a whole number of any format's blocks.

cdef dict METRICS = {"dot": Dot, "cosine": Cosine, "euclidean": Euclidean}
cdef tuple NAMES = tuple(METRICS)


cdef Metric new_metric(op, name):
    return METRICS[NAMES[as_choice(op, "metric", name, NAMES)]]()


cdef class Metric(Product):
    cdef bind(self, RowSource source, Rows queries):
        Product.bind(self, source, queries)
        self.chunk_cols = CHUNK_BYTES // self.itemsize
        cdef int64_t n_queries = queries.n_rows // source.n_runs, n_bytes = CACHED_BLOCK_BYTES
        if reads_in_place(source.stored, queries.format) and not (
            self.is_chunked() and is_quantized(source.stored.dtype.format)
        ):
            self.format = source.stored.dtype.format
        cdef int64_t row_bytes = self.max_chunk_cols() * self.itemsize, most = MAX_CACHED_ROWS
        has_contiguous_rows = source.stored.col_stride == source.stored.dtype.itemsize
        is_staged = self.stages_rows(1) and not self.decodes_in_registers(n_queries)
        if n_queries == 1 and not (self.stages_rows(1) or self.reads_rows_twice()):
            n_bytes, row_bytes = STREAMED_BLOCK_BYTES, row_bytes_of(source.stored)
            most = MAX_STREAMED_ROWS if source.n_runs == 1 else most
        elif n_queries <= 2 and is_staged and has_contiguous_rows:
            n_bytes, self.row_unit = TILE_BYTES, 4  # Decoding takes the time, and L1 speeds it up.
        elif n_queries < FEW_QUERIES:
            n_bytes //= 2  # Memory then matters too, and the next block needs room in L2.
        self.block_rows = min(round_up(n_bytes // row_bytes + 1, self.row_unit), most)

    cdef bint reads_rows_twice(self) noexcept nogil:
        """Narrow rows are packed first. A metric that also sums CK_SQUARE must return True."""
        return self.n_cols < CK_MIN_WIDE_COLS

    cdef bint decodes_in_registers(self, int64_t n_queries) noexcept nogil:
        """Whether a table in a block format is read as it is stored."""
        cdef Format stored = self.source.stored.dtype.format
        return (
            n_queries == 1 and traits_of(stored).sub_block_values and self.itemsize == 4
            and self.source.is_in_place(stored, self.cols_from(0)) and not self.reads_rows_twice()
        )

    cdef bint stages_rows(self, int64_t n_queries) noexcept:
        return not self.source.is_in_place(self.format_for(n_queries), self.cols_from(0))

    cdef Format format_for(self, int64_t n_queries) noexcept nogil:
        cdef bint decodes = n_queries > MAX_CONVERTING_QUERIES and self.n_cols >= CK_MIN_WIDE_COLS
        return self.queries.format if decodes else self.format

    cdef allocate(self, int n_threads, int64_t max_queries, int64_t max_rows):
        Product.allocate(self, n_threads, max_queries, max_rows)
        if self.n_cols < CK_MIN_WIDE_COLS:
            length = round_up(max_rows, CK_MAX_PANEL_ROWS) * self.n_cols
            self.panels = new_workspace(n_threads, 1, length, self.itemsize)

    cdef void load_chunk(
        self, int thread, Selection queries, Selection rows, Loaded *chunk
    ) noexcept nogil:
        format = self.format_for(queries.count)
        if self.decodes_in_registers(queries.count):
            format = self.source.stored.dtype.format
        chunk.rows = self.source.load(thread, rows, chunk.col, self.cols_from(chunk.col), format)
        self.pack(thread, &chunk.rows)

    cdef void pack(self, int thread, const Rows *rows) noexcept nogil:
        if self.panels is not None:
            self.simd.pack_narrow(rows, self.panels.buffer(thread, 0))

    cdef void multiply(
        self, int thread, const Loaded *chunk, Selection queries, int64_t slot, char *out,
        int64_t step,
    ) noexcept nogil:
        cdef const char *addresses[CK_QUERY_GROUP]
        cdef Rows rows = chunk.rows
        cdef int64_t n_bytes = max(rows.n_rows * rows.stride, 0), share = 0, i
        for i in range(queries.count):
            addresses[i] = self.query_at(number_at(&queries, i), chunk.col)
        if self.panels is not None:
            self.sum_terms(thread, self.term, addresses, queries.count, &rows, out, step)
            return
        if n_bytes and slot < PREFETCHING_QUERIES and not (rows.in_cache or self.is_chunked()):
            share = n_bytes // min(chunk.n_queries, PREFETCHING_QUERIES)
        rows.in_cache |= slot > 0
        self.simd.sum_wide(
            self.term, addresses, queries.count, &rows,
            <uintptr_t>rows.data + <uintptr_t>(n_bytes + slot * share), queries.count * share,
            out, step,
        )

    cdef void sum_terms(
        self, int thread, Term term, const char **queries, int64_t n_queries, const Rows *rows,
        char *out, int64_t step,
    ) noexcept nogil:
        """For rows that pack() has seen."""
        if self.panels is None:
            self.simd.sum_wide(term, queries, n_queries, rows, 0, 0, out, step)
            return
        panels = self.panels.buffer(thread, 0)
        self.simd.sum_narrow(term, queries, n_queries, panels, rows.n_rows, rows.n_cols, out, step)

    cdef ScaledSums scaled_sums(
        self, int64_t query, int64_t row, double query_scale, double row_scale
    ) noexcept nogil:
        """For a pair whose squares have overflowed or underflowed."""
        cdef ScaledSums sums = ScaledSums(0, 0, 0, 0)
        cdef double values[RESCALED_COLS]
        cdef Tile tile = Tile(<char *>values, 1, 0, sizeof(values), self.queries.format, 0, 0)
        cdef int64_t col = 0
        while col < self.n_cols:
            tile.n_cols = min(self.n_cols - col, RESCALED_COLS)
            self.simd.decode_rows(self.source.stored, &row, NULL, col, tile)
            self.simd.add_scaled_sums(
                self.query_at(query, col), values, tile.n_cols, query_scale, row_scale, &sums
            )
            col += tile.n_cols
        return sums


cdef class Dot(Metric):
    def __cinit__(self):
        self.term, self.bound = CK_PRODUCT, DOT_BOUND


cdef class Euclidean(Metric):
    def __cinit__(self):
        self.term, self.bound, self.is_distance = CK_SQUARED_DIFFERENCE, DISTANCE_BOUND, True

    cdef void score(self, int thread, Scores *scores, int64_t slot) noexcept nogil:
        Metric.score(self, thread, scores, slot)
        cdef int64_t i, j
        for i in range(scores.queries.count):
            values = scores_of(scores, i)
            verdict = self.simd.take_roots(
                values, scores.rows.count, scores.thresholds[i], scores.only_best
            )
            scores.skipped |= (verdict == CK_NONE_PASS) << i
            for j in range(scores.rows.count if verdict == CK_SOME_OUT_OF_RANGE else 0):
                scale = get_real(values, j, self.itemsize)
                if scale > 0:  # No negated distance is, so it stands for the pair's scale.
                    query, row = number_at(&scores.queries, i), number_at(&scores.rows, j)
                    squares = self.scaled_sums(query, row, scale, scale).squared_differences
                    set_real(values, j, self.itemsize, -sqrt(squares) / scale)


cdef enum:  # A thread's buffers for the cosine.
    QUERY_SQUARES, ROW_SQUARES, INVERSE_NORMS, CHUNK_SQUARES, ANY_OUT_OF_RANGE, N_NORM_BUFFERS


cdef class Cosine(Metric):
    """Queries and rows get their sums of squares by the same steps as their dot products."""

    cdef Workspace norms

    def __cinit__(self):
        self.term, self.bound, self.ignores_lengths = CK_PRODUCT, COSINE_BOUND, True

    cdef bint reads_rows_twice(self) noexcept nogil:
        return True

    cdef allocate(self, int n_threads, int64_t max_queries, int64_t max_rows):
        Metric.allocate(self, n_threads, max_queries, max_rows)
        length = round_up(max(max_queries, max_rows), CK_MAX_PANEL_ROWS)
        self.norms = new_workspace(n_threads, N_NORM_BUFFERS, length, self.itemsize)

    cdef void start(self, int thread, Selection queries) noexcept nogil:
        cdef const char *addresses[CK_QUERY_GROUP]
        cdef Rows x = Rows(NULL, 0, 0, 0, self.queries.format, True, &addresses[0])
        cdef char *squares = self.norms.buffer(thread, QUERY_SQUARES)
        cdef int64_t col, i
        for number in range(count_groups(queries)):
            group, col = group_at(queries, number), 0
            while col < self.n_cols:
                x.n_rows, x.n_cols = group.count, self.cols_from(col)
                for i in range(group.count):
                    addresses[i] = self.query_at(number_at(&group, i), col)
                self.pack(thread, &x)
                self.add_squares(thread, &x, col, squares)
                col += x.n_cols
            squares += group.count * self.itemsize

    cdef void load_chunk(
        self, int thread, Selection queries, Selection rows, Loaded *chunk
    ) noexcept nogil:
        Metric.load_chunk(self, thread, queries, rows, chunk)
        cdef char *squares = self.norms.buffer(thread, ROW_SQUARES)
        self.add_squares(thread, &chunk.rows, chunk.col, squares)
        if chunk.col + chunk.rows.n_cols == self.n_cols:
            self.norms.buffer(thread, ANY_OUT_OF_RANGE)[0] = self.simd.invert_norms(
                squares, rows.count, self.norms.buffer(thread, INVERSE_NORMS)
            )

    cdef void add_squares(
        self, int thread, const Rows *chunk, int64_t col, char *squares
    ) noexcept nogil:
        cdef char *terms = self.norms.buffer(thread, CHUNK_SQUARES)
        self.sum_terms(thread, CK_SQUARE, NULL, 1, chunk, terms, 0)
        self.simd.mark_underflows(chunk, terms)
        if not col:
            memset(squares, 0, chunk.n_rows * self.itemsize)
        self.simd.add(squares, terms, chunk.n_rows)

    cdef void score(self, int thread, Scores *scores, int64_t slot) noexcept nogil:
        Metric.score(self, thread, scores, slot)
        cdef const char *squares = self.norms.buffer(thread, ROW_SQUARES)
        cdef const char *inverses = self.norms.buffer(thread, INVERSE_NORMS)
        cdef bint has_rows_out_of_range = self.norms.buffer(thread, ANY_OUT_OF_RANGE)[0]
        cdef int64_t i
        for i in range(scores.queries.count):
            own = get_real(self.norms.buffer(thread, QUERY_SQUARES), scores.slot + i, self.itemsize)
            self.simd.to_cosines(scores_of(scores, i), scores.rows.count, own, squares, inverses)
            if own and (has_rows_out_of_range or self.simd.scale_for(own) != 1):
                self.rescore(scores, i, self.simd.scale_for(own), squares)

    cdef void rescore(
        self, Scores *scores, int64_t i, double query_scale, const char *squares
    ) noexcept nogil:
        """The pairs of the group's query i in which either side is out of range."""
        cdef int64_t query = number_at(&scores.queries, i), j
        for j in range(scores.rows.count):
            row_squares = get_real(squares, j, self.itemsize)
            row_scale = self.simd.scale_for(row_squares)
            if row_squares and (query_scale != 1 or row_scale != 1):
                sums = self.scaled_sums(query, number_at(&scores.rows, j), query_scale, row_scale)
                size = sqrt((sums.dot / sums.query_squares) * (sums.dot / sums.row_squares))
                cosine = copysign(1 if size > 1 else size, sums.dot)
                set_real(scores_of(scores, i), j, self.itemsize, cosine)
