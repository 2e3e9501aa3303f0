"""How many threads a call gets.

A kernel estimates its work, and gets as many threads as that can keep busy. Threads make a call
slower when other threads hold the cores, most often those of NumPy's BLAS, which spin after a
matrix product. `backoff` notices that, and then keeps calls on one thread for a while.

Each thread has its own floating-point mode, and other libraries share the threads. So `enter_team`
gives a thread the caller's mode, and `finish_team` gives it back its own.
"""

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport getenv

from cykernels._runtime.backoff cimport Backoff
from cykernels._runtime.dispatch cimport target, tuning
from cykernels._runtime.limits cimport limits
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
    static _Thread_local int stopped_for_fork, n_switched, is_switched;
    static _Thread_local uint64_t own_float_mode;
    """
    int OPENMP_DATE
    bint find_gnu_openmp()
    int omp_get_max_threads()
    bint stop_idle_threads()
    bint stopped_for_fork, is_switched
    int n_switched
    uint64_t own_float_mode


cdef extern from "float_mode.h" nogil:
    uint64_t float_mode "ck_float_mode"()
    void set_float_mode "ck_set_float_mode"(uint64_t mode)

cdef enum:  # Times are in nanoseconds.
    CHUNK_WORK = 150_000  # Taken at a time, so that a slow core can take less than a fast one.
    MAX_CHUNKS = 16  # For each thread.

cdef int requested = 0  # 0 leaves the choice to OpenMP.
cdef int quota = host.cpu_quota() or 0
cdef int from_environment = host.omp_num_threads() or 0
cdef bint is_gnu = find_gnu_openmp()
cdef bint lost_threads = is_gnu and host.INHERITED_OPENMP  # OpenMP would wait for them for ever.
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
    cdef bint is_brief = work < 2 * limits.work_per_thread
    cdef Team team = Team(1, n_tasks, is_brief, work, 0, float_mode(), &n_switched)
    if is_brief:
        return team
    cdef double n_threads = min(thread_limit(), n_tasks)
    if work < n_threads * limits.work_per_thread:
        n_threads = work / limits.work_per_thread
    if n_threads >= 2 and work < limits.always_threaded_work:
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


cdef int enter_team(const Team *team) noexcept nogil:
    """A task that computes calls this first. Returns the number of its thread."""
    global is_switched, own_float_mode
    cdef uint64_t mode = float_mode()
    if mode != team.float_mode:
        if not is_switched:
            own_float_mode, is_switched = mode, True
        set_float_mode(team.float_mode)
        team.n_switched[0] = team.n_threads
    return threadid()


cdef void restore_float_mode() noexcept nogil:
    global is_switched
    if is_switched:
        set_float_mode(own_float_mode)
    is_switched = False


cdef void restore_float_modes() noexcept:
    """OpenMP gives a caller the same threads each time."""
    global n_switched
    cdef int n_threads = n_switched, _thread
    n_switched = 0
    for _thread in prange(n_threads, nogil=True, num_threads=n_threads, schedule="static"):
        restore_float_mode()


cdef int check_signals() except -1:
    """For a pause between a team's loops. A signal's handler may raise, and so end the call."""
    if n_switched:
        restore_float_modes()
    return PyErr_CheckSignals()


cdef void finish_team(Team team) noexcept:
    if n_switched:
        restore_float_modes()
    if team.started and backoff.record(team.work, team.n_threads, team.started, now()):
        backoff.pause(now(), others_time_per_core())


cdef double others_time_per_core() noexcept:
    return other_threads_cpu_time() / max(thread_limit() - 1.0, 1)


cdef bint should_stream(int64_t bytes_written, int64_t bytes_read) noexcept:
    """Whether a result is better written past the cache."""
    return target.f32.can_stream and bytes_written >= limits.min_streamed_bytes and (
        bytes_written + <double>bytes_read >= min(tuning.stream_traffic, limits.max_stream_traffic)
    )


def request_threads(int count):
    global requested
    requested = count
    backoff.reset()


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
