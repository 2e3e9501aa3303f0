# What the runtime needs from the operating system. Times are in nanoseconds.

from libc.stdint cimport int64_t


cdef extern from "system.h" nogil:
    size_t page_size "ck_page_size"()
    void *map_pages "ck_map_pages"(size_t size)  # NULL if there is no room.
    bint unmap_pages "ck_unmap_pages"(void *start, size_t size)  # Whether it worked.
    void discard_pages "ck_discard_pages"(void *start, size_t size)  # Keeps only the addresses.
    bint HAS_HUGE_PAGES "CK_HAS_HUGE_PAGES"
    void advise_huge_pages "ck_advise_huge_pages"(void *start, size_t size)

    ctypedef struct Mutex "ck_mutex":
        pass
    void init_mutex "ck_init_mutex"(Mutex *mutex)
    void lock "ck_lock"(Mutex *mutex)
    void unlock "ck_unlock"(Mutex *mutex)
    int64_t fetch_and_add "ck_fetch_and_add"(int64_t *counter, int64_t count)  # Atomic.

    int64_t now "ck_now"()  # Monotonic.
    int64_t other_threads_cpu_time "ck_other_threads_cpu_time"()

    ctypedef void (*ForkHandler "ck_fork_handler")() noexcept
    void at_fork "ck_at_fork"(ForkHandler before, ForkHandler in_parent, ForkHandler in_child)

    void start_openmp "ck_start_openmp"()  # Must come before any other use of OpenMP.
