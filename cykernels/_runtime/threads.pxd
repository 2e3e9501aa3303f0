from libc.stdint cimport int64_t, uint64_t


cdef struct Team:  # The threads of one call.
    int n_threads
    int64_t chunksize  # How many tasks a thread takes at a time.
    # Entering OpenMP and releasing the GIL take a microsecond, which a brief call cannot spare.
    bint is_brief
    double work
    int64_t started
    uint64_t float_mode  # The caller's.
    int *n_switched  # How many of the caller's threads may be in that mode, and not in their own.


cdef Team start_team(double work, int64_t n_tasks) noexcept
cdef int enter_team(const Team *team) noexcept nogil
cdef void finish_team(Team team) noexcept
cdef int check_signals() except -1
cdef bint should_stream(int64_t bytes_written, int64_t bytes_read) noexcept


cdef inline double copy_time(double n_bytes) noexcept nogil:
    """About how many nanoseconds one thread takes to read or write so many bytes in cache."""
    return n_bytes / 24
