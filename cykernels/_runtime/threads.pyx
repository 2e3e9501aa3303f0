"""How many threads a call gets.

Threads lose when the cores are taken, most often by NumPy's BLAS threads, which spin after a
matrix product. So each parallel region adds the time that it saved to a credit, or takes away
what it lost. When the credit runs out, calls stay serial for a multiple of the loss. The
multiple starts at 0, so that one stray delay costs nothing, and grows while the losses go on.
"""

import os

from libc.stdint cimport int64_t
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from cykernels._runtime.dispatch cimport active_target, tuned_for_amd
from cykernels._simd.api cimport (
    CK_AMD_READ_WEIGHT,
    CK_AMD_STREAM_TRAFFIC,
    CK_FRESH_CREDIT,
    CK_LONGEST_PAUSE,
    CK_MOST_CREDIT,
    CK_PAUSE_PER_LOSS,
    CK_STREAM_RESULT,
    CK_STREAM_TRAFFIC,
    CK_THREAD_WORK,
    CK_UNPAUSED_WORK,
)

from cykernels._runtime import host


cdef extern from * nogil:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define OPENMP_DATE _OPENMP
    #else
    #define OPENMP_DATE 0
    #define omp_get_max_threads() 1
    #endif
    #ifdef __clang__
    #define OPENMP_VENDOR "LLVM"
    #else
    #define OPENMP_VENDOR "GNU"
    #endif
    """
    int OPENMP_DATE
    const char *OPENMP_VENDOR
    int omp_get_max_threads()

cdef int requested = 0  # 0 leaves the choice to OpenMP.
cdef int quota = 0 if "OMP_NUM_THREADS" in os.environ else host.cpu_quota() or 0
cdef bint forked = host.INHERITED_OPENMP
cdef bint stressed = False
cdef int64_t credit = CK_FRESH_CREDIT, pause_factor = 0, paused_until = 0, pauses = 0

omp_get_max_threads()  # LLVM's runtime reads the environment at its first call.


cdef int64_t now() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return <int64_t>time.tv_sec * 1000000000 + time.tv_nsec


cpdef int thread_limit() noexcept:
    if forked or not OPENMP_DATE:
        return 1
    if requested:
        return requested
    return min(quota, omp_get_max_threads()) if quota else omp_get_max_threads()


cdef int team_size(double work, int64_t tasks) noexcept:
    """The threads for about `work` nanoseconds of it, which can be split into `tasks`."""
    if stressed:
        return max(1, min(thread_limit(), tasks))
    if work < 2 * CK_THREAD_WORK or tasks < 2:
        return 1
    if work < CK_UNPAUSED_WORK and now() < paused_until:
        return 1
    return <int>min(<double>min(thread_limit(), tasks), work / CK_THREAD_WORK)


cdef void record_region(int64_t serial_time, int64_t wall_time) noexcept:
    global credit, pause_factor, paused_until, pauses
    credit += serial_time - wall_time
    if credit > CK_MOST_CREDIT:
        credit, pause_factor = CK_MOST_CREDIT, pause_factor // 2
    elif credit < 0:
        paused_until = now() + min(
            (CK_FRESH_CREDIT - credit) * pause_factor, <int64_t>CK_LONGEST_PAUSE
        )
        pauses += pause_factor > 0
        credit, pause_factor = CK_FRESH_CREDIT, min(3 * pause_factor + 1, <int>CK_PAUSE_PER_LOSS)


cdef bint should_stream(int64_t written, int64_t read) noexcept:
    """Whether a result is better written past the cache."""
    cdef bint large = (
        written + CK_AMD_READ_WEIGHT * read >= CK_AMD_STREAM_TRAFFIC if tuned_for_amd()
        else written + read >= CK_STREAM_TRAFFIC
    )
    return stressed or (large and written >= CK_STREAM_RESULT and active_target().moves.streams)


def request_threads(int count):
    global requested, paused_until
    requested = count
    paused_until = 0


def stress(bint on):
    """For tests: send every call, however small, down the threaded and streaming paths."""
    global stressed
    stressed = on


def openmp_runtime():
    return f"{OPENMP_VENDOR.decode()} ({OPENMP_DATE})" if OPENMP_DATE else "none (serial build)"


def pause_state():
    """How often calls went serial for a while, and whether they are now."""
    return pauses, now() < paused_until


def _note_fork():
    # A child has none of the parent's OpenMP threads, and would wait for them for ever.
    global forked
    forked = True


os.register_at_fork(after_in_child=_note_fork)
