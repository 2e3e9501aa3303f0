from libc.stdint cimport int64_t

from cykernels._simd.api cimport ck_moves, ck_reals, ck_target

cdef enum:
    MOST_RED_ZONES = 16


cdef class Kernel:
    cdef const ck_target *target
    cdef const ck_moves *moves
    cdef const ck_reals *reals
    cdef int64_t scratch_bytes
    cdef int64_t[MOST_RED_ZONES] red_zones  # Their offsets in a thread's scratch.
    cdef int red_zone_count
    cdef bint failed  # Met an id or a value that it cannot take.

    cdef void compute_in(self, bint wide) noexcept
    cdef int64_t reserve(self, int64_t size) noexcept
    cdef void work(self, int64_t first, int64_t last, char *scratch) noexcept nogil
    cdef int run(self, int64_t tasks, double work) except -1
    cdef int launch(self, int64_t tasks, double work, int threads) except -1


cdef inline int64_t ceil_div(int64_t a, int64_t b) noexcept nogil:
    return (a + b - 1) // b


cdef inline int64_t round_up(int64_t a, int64_t unit) noexcept nogil:
    return ceil_div(a, unit) * unit


cdef inline double moving_time(double size) noexcept nogil:
    """About how many nanoseconds one thread takes to move so many bytes through the cache."""
    return size / 24


cdef inline double real_at(const ck_reals *reals, const char *values, int64_t i) noexcept nogil:
    return (<const float *>values)[i] if reals.size == 4 else (<const double *>values)[i]


cdef inline void set_real(const ck_reals *reals, char *values, int64_t i, double x) noexcept nogil:
    if reals.size == 4:
        (<float *>values)[i] = <float>x
    else:
        (<double *>values)[i] = x
