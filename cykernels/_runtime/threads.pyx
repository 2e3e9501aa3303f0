"""How many threads a call gets.

A kernel estimates its work, and gets as many threads as that can keep busy. Threads make a call
slower when other threads hold the cores, most often those of NumPy's BLAS, which spin after a
matrix product. `backoff` notices that, and then keeps calls on one thread for a while.
"""

from libc.stdint cimport int64_t
from libc.stdlib cimport getenv

from cykernels._runtime.backoff cimport Backoff
from cykernels._runtime.dispatch cimport target, tuning
from cykernels._runtime.system cimport at_fork, now, other_threads_cpu_time, start_openmp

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
    #if defined(_OPENMP) && !defined(__clang__)
    #include <dlfcn.h>
    /* Conda may install LLVM's or Intel's runtime under GNU's name. Both have a function that
     * GNU's lacks. */
    static int find_gnu_openmp(void) {
        Dl_info found;
        if (!dladdr((void *)omp_get_max_threads, &found)) return 1;
        void *runtime = dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
        return !runtime || !dlsym(runtime, "kmp_get_blocktime");
    }
    #else
    #define find_gnu_openmp() 0
    #define omp_pause_resource_all(kind) 0
    #endif
    #define stop_idle_threads() (omp_pause_resource_all(omp_pause_soft) == 0)
    static _Thread_local int stopped_for_fork;
    """
    int OPENMP_DATE
    bint find_gnu_openmp()
    int omp_get_max_threads()
    bint stop_idle_threads()
    bint stopped_for_fork

cdef enum:  # Times are in nanoseconds.
    WORK_PER_THREAD = 4000  # The least that is worth a thread.
    CHUNK_WORK = 150_000  # Taken at a time, so that a slow core can take less than a fast one.
    MAX_CHUNKS = 16  # For each thread.
    ALWAYS_THREADED_WORK = 20_000_000  # It outlasts a time slice, so it gains even on busy cores.
    TIME_SLICE = 150_000_000
    MIN_STREAMED_BYTES = 4 << 20  # A smaller result is better left in the cache.

cdef int requested = 0  # 0 leaves the choice to OpenMP.
cdef int quota = host.cpu_quota() or 0
cdef int from_environment = host.omp_num_threads() or 0
cdef bint is_gnu = find_gnu_openmp()
cdef bint lost_threads = is_gnu and host.INHERITED_OPENMP  # OpenMP would wait for them for ever.
cdef bint stressed = False
cdef Backoff backoff = Backoff()

start_openmp()


cpdef int thread_limit() noexcept:
    if lost_threads or not OPENMP_DATE:
        return 1
    if requested:
        return requested
    cdef int limit = omp_get_max_threads()
    # OMP_NUM_THREADS overrides the quota only if OpenMP obeys it: Paddle sets it too late for that.
    return min(limit, quota) if quota and limit != from_environment else limit


cdef Team start_team(double work, int64_t n_tasks) noexcept:
    """The threads for `n_tasks` tasks that would take one thread about `work` nanoseconds."""
    cdef Team team = Team(
        1, n_tasks, work < 2 * WORK_PER_THREAD and not stressed, work, 0, float_mode(),
        0 if stressed else TIME_SLICE,
    )
    if team.is_brief:
        return team
    cdef double n_threads = min(thread_limit(), n_tasks)
    if not stressed:
        n_threads = min(n_threads, work / WORK_PER_THREAD)
        if n_threads >= 2 and work < ALWAYS_THREADED_WORK:
            team.started = now()
            if backoff.needs_review(team.started):
                backoff.review(team.started, others_time_per_core())
            if backoff.is_active(team.started):
                n_threads = 1
    if n_threads >= 2:
        team.n_threads = <int>n_threads
        chunks_each = <int64_t>min(max(work / team.n_threads / CHUNK_WORK, 1), MAX_CHUNKS)
        team.chunksize = (n_tasks - 1) // (team.n_threads * chunks_each) + 1
    return team


cdef void finish_team(Team team) noexcept:
    if team.started and backoff.record(team.work, team.n_threads, team.started, now()):
        backoff.pause(now(), others_time_per_core())


cdef double others_time_per_core() noexcept:
    return other_threads_cpu_time() / max(thread_limit() - 1.0, 1)


cdef bint is_stressed() noexcept nogil:
    return stressed


cdef bint should_stream(int64_t bytes_written, int64_t bytes_read) noexcept:
    """Whether a result is better written past the cache."""
    return stressed or (
        target.f32.can_stream and bytes_written >= MIN_STREAMED_BYTES
        and bytes_written + <double>bytes_read >= tuning.stream_traffic
    )


def request_threads(int count):
    global requested
    requested = count
    backoff.reset()


def stress(bint on):
    """For tests: send every call, however small, down the paths that large ones take."""
    global stressed
    stressed = on


def openmp_runtime():
    vendor = "GNU" if is_gnu else "LLVM"
    return f"{vendor} ({OPENMP_DATE})" if OPENMP_DATE else "none (serial build)"


def backoff_state():
    """How often calls were kept on one thread for a while, and whether they are now."""
    return backoff.n_pauses, backoff.is_active(now())


# A child has none of its parent's threads, and GNU OpenMP would wait for them, in our kernels and
# in any library that shares it. So they are stopped before a fork, and start again when needed.
# LLVM's runtime prepares for a fork by itself, unless KMP_INIT_AT_FORK turns that off, as
# importing scikit-learn does.
# These are C handlers because a fork made from C, as by uWSGI, skips Python's.

cdef void before_fork() noexcept nogil:
    global stopped_for_fork
    stopped_for_fork = not lost_threads and (
        stop_idle_threads() if is_gnu else getenv("KMP_INIT_AT_FORK") == NULL
    )


cdef void after_fork_in_child() noexcept nogil:
    global lost_threads, requested
    lost_threads, requested = not stopped_for_fork, 1


at_fork(before_fork, NULL, after_fork_in_child)
