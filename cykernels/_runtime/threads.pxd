from libc.stdint cimport int64_t


cdef int64_t now() noexcept nogil
cdef int team_size(double work, int64_t tasks) noexcept
cdef void record_region(int64_t serial_time, int64_t wall_time) noexcept
cdef bint should_stream(int64_t written, int64_t read) noexcept
