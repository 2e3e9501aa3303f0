"""A product turns a group of queries and a block of rows into scores.

It loads a block once for all of a task's queries. A subclass says how to load a chunk of columns,
and how to multiply it. This class adds up the chunks.
"""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.workspace cimport new_workspace
from cykernels._scoring.reductions cimport Scores, scores_of
from cykernels._scoring.sources cimport RowSource
from cykernels._scoring.tasks cimport MAX_TASK_QUERIES, Split, count_groups, group_at
from cykernels._simd.api cimport CK_F64, CK_QUERY_GROUP, Rows, Selection

cdef enum:
    MAX_BLOCK_PRODUCTS = 1 << 30  # Ctrl-C has to wait for the end of a block.


cdef class Product:
    cdef bind(self, RowSource source, Rows queries):
        self.source, self.queries, self.format = source, queries, queries.format
        self.itemsize = 8 if queries.format == CK_F64 else 4
        self.simd, self.n_cols = simd_for(self.itemsize), queries.n_cols
        self.chunk_cols, self.row_unit, self.max_queries = queries.n_cols, 16, MAX_TASK_QUERIES

    cdef double estimate_time(self) noexcept:
        """About how many nanoseconds the whole call would take on one thread."""
        cdef double n_queries = self.queries.n_rows, n_runs = self.source.n_runs
        cdef double reading = n_runs * self.source.row_time(self.format)
        cdef double multiplying = n_queries * product_time(self.n_cols, self.itemsize)
        return self.source.n_rows * (reading + multiplying) + 20 * n_queries + 40 * n_runs

    cdef Split plan_split(self, int64_t n_tasks, int64_t n_threads) noexcept:
        """The limits that this product sets on tasks."""
        cdef int64_t most = max(MAX_BLOCK_PRODUCTS // (self.block_rows * self.n_cols), 1)
        most = min(most, self.max_queries)
        return Split(n_tasks, n_threads, most, self.source.n_rows, self.row_unit)

    cdef bint stages_rows(self, int64_t n_queries) noexcept:
        """Whether a load for so many queries goes through the source's buffer."""
        return not self.source.is_in_place(self.format, self.cols_from(0))

    cdef allocate(self, int n_threads, int64_t max_queries, int64_t max_rows):
        staged_cols = self.max_chunk_cols() if self.stages_rows(max_queries) else 0
        self.source.allocate(n_threads, max_rows, staged_cols)
        self.loaded = new_workspace(n_threads, 1, sizeof(Loaded) // 8, 8)
        if self.is_chunked():
            length = (max_queries + CK_QUERY_GROUP) * max_rows
            self.sums = new_workspace(n_threads, 1, length, self.itemsize)

    cdef void start(self, int thread, Selection queries) noexcept nogil:
        """The thread turns to new queries."""

    cdef void load(self, int thread, Selection queries, Selection rows) noexcept nogil:
        """Make a block ready for score(). Of several chunks, only their sums can be kept."""
        cdef Loaded *chunk = <Loaded *>self.loaded.buffer(thread, 0)
        chunk.col, chunk.n_queries = 0, queries.count
        if not self.is_chunked():
            self.load_chunk(thread, queries, rows, chunk)
            return
        cdef int64_t stride = rows.count * self.itemsize, slot
        cdef char *sums = <char *>memset(self.sums.buffer(thread, 0), 0, queries.count * stride)
        cdef char *terms = sums + queries.count * stride
        while chunk.col < self.n_cols:
            self.load_chunk(thread, queries, rows, chunk)
            for number in range(count_groups(queries)):
                group, slot = group_at(queries, number), number * CK_QUERY_GROUP
                self.multiply(thread, chunk, group, slot, terms, rows.count)
                self.simd.add(sums + slot * stride, terms, group.count * rows.count)
            chunk.col += self.cols_from(chunk.col)

    cdef void score(self, int thread, Scores *scores, int64_t slot) noexcept nogil:
        """Fill in the scores of a group, which starts at `slot` among load()'s queries."""
        cdef const Loaded *chunk = <Loaded *>self.loaded.buffer(thread, 0)
        cdef int64_t stride = scores.rows.count * self.itemsize, i
        if not self.is_chunked():
            step = scores.stride >> (3 if self.itemsize == 8 else 2)
            self.multiply(thread, chunk, scores.queries, slot, scores.data, step)
            return
        for i in range(scores.queries.count):
            memcpy(scores_of(scores, i), self.sums.buffer(thread, 0) + (slot + i) * stride, stride)

    cdef void load_chunk(
        self, int thread, Selection queries, Selection rows, Loaded *chunk
    ) noexcept nogil:
        """Load the columns that start at `chunk.col`."""
        n_cols = self.cols_from(chunk.col)
        chunk.rows = self.source.load(thread, rows, chunk.col, n_cols, self.format)

    cdef void multiply(
        self, int thread, const Loaded *chunk, Selection queries, int64_t slot, char *out,
        int64_t step,
    ) noexcept nogil:
        """Write a group's sums over the chunk. Each query's start `step` numbers after the last."""
