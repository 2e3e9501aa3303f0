from libc.stdint cimport int64_t, uint64_t


cdef extern from "float_mode.h" nogil:
    uint64_t float_mode "ck_float_mode"()
    # Each thread has its own mode. A task that computes takes the caller's, and then puts its
    # thread's back, since other libraries share the threads.
    uint64_t swap_float_mode "ck_swap_float_mode"(uint64_t mode)

cdef struct Team:  # The threads of one call.
    int n_threads
    int64_t chunksize  # How many tasks a thread takes at a time.
    # Entering OpenMP and releasing the GIL take a microsecond, which a brief call cannot spare.
    bint is_brief
    double work
    int64_t started
    uint64_t float_mode  # The caller's.
    int64_t time_slice  # How long an op that can pause may run without a look for Ctrl-C.


cdef Team start_team(double work, int64_t n_tasks) noexcept
cdef void finish_team(Team team) noexcept
cdef bint is_stressed() noexcept nogil
cdef bint should_stream(int64_t bytes_written, int64_t bytes_read) noexcept


cdef inline double copy_time(double n_bytes) noexcept nogil:
    """About how many nanoseconds one thread takes to read or write so many bytes in cache."""
    return n_bytes / 24
