from libc.stdint cimport int64_t

from cykernels._runtime.workspace cimport Workspace
from cykernels._scoring.products cimport Product
from cykernels._simd.api cimport Format, Rows, ScaledSums, Term


cdef enum Bound:  # What the screen can put on a metric's scores.
    NO_BOUND, DOT_BOUND, COSINE_BOUND, DISTANCE_BOUND


cdef class Metric(Product):
    # A subclass chooses these.
    cdef Term term
    cdef bint is_distance  # Smaller values are better, so its scores are the negated values.
    cdef bint ignores_lengths  # A query may be multiplied by a power of two.
    cdef Bound bound
    cdef Workspace panels

    cdef bint reads_rows_twice(self) noexcept nogil
    cdef bint decodes_in_registers(self, int64_t n_queries) noexcept nogil
    cdef Format format_for(self, int64_t n_queries) noexcept nogil
    cdef void pack(self, int thread, const Rows *rows) noexcept nogil
    cdef void sum_terms(
        self, int thread, Term term, const char **queries, int64_t n_queries, const Rows *rows,
        char *out, int64_t step,
    ) noexcept nogil
    cdef ScaledSums scaled_sums(
        self, int64_t query, int64_t row, double query_scale, double row_scale
    ) noexcept nogil


cdef Metric new_metric(op, name)
