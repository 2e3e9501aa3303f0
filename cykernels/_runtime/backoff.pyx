"""Keeps calls on one thread while the cores are oversubscribed. Times are in nanoseconds."""

cimport cython
from libc.stdint cimport int64_t

cdef enum:
    FIRST_BALANCE = 300_000  # Covers waking a thread.
    MAX_BALANCE = 3_000_000  # Covers a stray delay, but not delays on call after call.
    MAX_PAUSE_PER_LOSS = 100  # Trying threads again then costs about 1% of the time.
    MAX_PAUSE = 500_000_000
    REVIEW_PERIOD = 20_000_000  # Several ticks of the clock that counts other threads' CPU time.


@cython.final
cdef class Backoff:
    """Each threaded call adds the time that it saved to a balance, or subtracts what it lost.

    When the balance runs out, threads pause for a multiple of the loss. The multiple starts at 0,
    so that one stray delay costs nothing, and it grows for as long as the losses go on.

    Trying threads again on busy cores costs milliseconds. So a pause ends only once the process's
    other threads have been seen to leave the cores free.

    What one thread would have taken is the kernel's estimate times `slowness`, which is learnt
    from the calls made during a pause. So work that is slow for another reason, such as page
    faults, soon gets its threads back.
    """

    def __cinit__(self):
        self.reset()

    cpdef bint is_active(self, int64_t now) noexcept:
        return now < self.paused_until

    cpdef bint needs_review(self, int64_t now) noexcept:
        return 0 < self.paused_until <= now

    cpdef void review(self, int64_t now, double others_cpu_time) noexcept:
        """End a pause that has run out, or extend it.

        `others_cpu_time` is what the other threads have used so far, for each core that we want.
        """
        cdef int64_t elapsed = now - self.reviewed_at
        cdef bint is_recent = self.reviewed_at and elapsed < 25 * REVIEW_PERIOD
        if is_recent and others_cpu_time - self.cpu_time_at_review < elapsed / 2:
            self.paused_until = self.reviewed_at = 0
        else:
            self.paused_until, self.reviewed_at = now + REVIEW_PERIOD, now
            self.cpu_time_at_review = others_cpu_time

    cpdef void record(self, double work, int n_threads, int64_t started, int64_t ended) noexcept:
        """Note a call that was estimated at `work`, and could have used several threads."""
        if n_threads == 1:
            self.slowness += (max((ended - started) / work, 1) - self.slowness) / 4
            return
        self.balance += self.slowness * work - (ended - started)
        if self.balance > MAX_BALANCE:
            self.balance, self.pause_per_loss = MAX_BALANCE, self.pause_per_loss // 2
        elif self.balance < 0:
            if self.pause_per_loss:
                pause = min((FIRST_BALANCE - self.balance) * self.pause_per_loss, MAX_PAUSE)
                self.paused_until, self.n_pauses = ended + <int64_t>pause, self.n_pauses + 1
            self.balance = FIRST_BALANCE
            self.pause_per_loss = min(10 * max(self.pause_per_loss, 1), MAX_PAUSE_PER_LOSS)

    cpdef void reset(self) noexcept:
        self.balance, self.pause_per_loss, self.slowness = FIRST_BALANCE, 0, 2
        self.paused_until = self.reviewed_at = 0
