from libc.stdint cimport int64_t


cdef struct Limits:  # Where a call changes its path. Times are in nanoseconds.
    double work_per_thread  # The least that is worth a thread.
    double always_threaded_work  # It outlasts a time slice, so it gains even on busy cores.
    int64_t time_slice  # How long an op that can pause may run without a look for Ctrl-C.
    double products_between_clocks  # Fewer take less time than a look at the clock.
    int64_t min_streamed_bytes  # A smaller result is better left in the cache.
    double max_stream_traffic  # Lowers that of the CPU's tuning.
    double least_screen_gain  # For each query, in units of the time that encoding it takes.
    double least_survivor_share  # Up to this share of survivors, the screen goes on in any case.
    double least_symmetric_work  # Of the products, in units of the work on the best rows.
    int64_t min_masked_ids  # Fewer ids of a filter are sorted sooner than a mask is made.

cdef Limits limits
