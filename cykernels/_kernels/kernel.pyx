"""The base of every kernel: its scratch memory, and the `prange` that shares out its tasks."""

from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from cykernels._runtime.buffers cimport give_back, take
from cykernels._runtime.dispatch cimport active_target
from cykernels._runtime.red_zones cimport RED_ZONE, add_red_zone
from cykernels._runtime.threads cimport now, record_region, team_size
from cykernels._simd.api cimport CK_SHARE_WORK, CK_THREAD_WORK


cdef extern from * nogil:
    """
    #define claim_next(counter) __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED)
    """
    int64_t claim_next(int64_t *counter)

cdef enum:
    SKEW = 320  # Keeps buffers from lying a multiple of 4096 bytes apart, which stalls loads.
    SHARES_PER_THREAD = 16

cdef struct Shares:
    int64_t tasks, count, unclaimed


cdef inline int64_t share_start(const Shares *shares, int64_t share) noexcept nogil:
    return share * (shares.tasks // shares.count) + min(share, shares.tasks % shares.count)


cdef double take_shares(Kernel kernel, Shares *shares, int64_t share, char *scratch) noexcept nogil:
    """Do `share` and whichever others are left. Returns the time that one took."""
    cdef int64_t done = 0, started = now()
    while share < shares.count:
        kernel.work(share_start(shares, share), share_start(shares, share + 1), scratch)
        done += 1
        share = claim_next(&shares.unclaimed)
    kernel.moves.fence()
    return (now() - started) / <double>done


cdef int run_in_parallel(
    Kernel kernel, int64_t tasks, double work, int threads, char *scratch
) except -1:
    cdef int64_t each = <int64_t>min(work / threads / CK_SHARE_WORK, <double>SHARES_PER_THREAD)
    cdef Shares shares = Shares(tasks, min(tasks, threads * max(each, 1)), threads)
    cdef double *paces = <double *>(scratch + threads * kernel.scratch_bytes)
    cdef double best_pace = INFINITY
    cdef int64_t started = now(), ended
    cdef int thread
    with nogil:
        for thread in prange(threads, num_threads=threads, schedule="static"):
            paces[thread] = take_shares(
                kernel, &shares, thread, scratch + thread * kernel.scratch_bytes
            )
        ended = now()
    # The fastest thread is the one that was least disturbed.
    for thread in range(threads):
        best_pace = min(best_pace, paces[thread])
    record_region(<int64_t>(best_pace * shares.count), ended - started)
    return 0


cdef class Kernel:
    def __cinit__(self):
        self.target = active_target()
        self.moves = self.target.moves

    cdef void compute_in(self, bint wide) noexcept:
        self.reals = self.target.f64 if wide else self.target.f32

    cdef int64_t reserve(self, int64_t size) noexcept:
        """Set aside `size` bytes of each thread's scratch, and return their offset."""
        cdef int64_t offset = self.scratch_bytes
        self.scratch_bytes += round_up(size, 64) + RED_ZONE + (SKEW if size >= 4096 else 0)
        if RED_ZONE and self.red_zone_count < MOST_RED_ZONES:
            self.red_zones[self.red_zone_count] = offset + size
            self.red_zone_count += 1
        return offset

    cdef void work(self, int64_t first, int64_t last, char *scratch) noexcept nogil:
        """Do the tasks from `first` up to `last`. No result may depend on where those fall."""

    cdef int run(self, int64_t tasks, double work) except -1:
        """Do all tasks, which would take one thread about `work` nanoseconds."""
        return self.launch(tasks, work, team_size(work, tasks))

    cdef int launch(self, int64_t tasks, double work, int threads) except -1:
        cdef char *scratch = <char *>take(threads * (self.scratch_bytes + sizeof(double)))
        if not scratch:
            raise MemoryError(f"no room for {threads * self.scratch_bytes} bytes of scratch")
        cdef int zone, thread
        for zone in range(self.red_zone_count):
            for thread in range(threads):
                add_red_zone(scratch + thread * self.scratch_bytes + self.red_zones[zone])
        if threads > 1:
            run_in_parallel(self, tasks, work, threads, scratch)
        elif work < CK_THREAD_WORK:  # Too brief to be worth handing the GIL over.
            self.work(0, tasks, scratch)
        else:
            with nogil:
                self.work(0, tasks, scratch)
                self.moves.fence()
        give_back(scratch)
        return 0
