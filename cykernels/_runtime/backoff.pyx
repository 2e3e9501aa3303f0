"""Keeps calls on one thread while the cores are oversubscribed. Times are in nanoseconds."""

cimport cython
from libc.stdint cimport int64_t

cdef enum:
    MIN_BALANCE = 300_000  # What a pause ends with. It covers waking a thread.
    MAX_BALANCE = 10_000_000  # Covers a few stray delays, but not delays on call after call.
    TIME_PER_ALLOWANCE = 50  # Threads may lose one part in so many of the time that passes.
    MAX_PAUSE = 500_000_000
    REVIEW_PERIOD = 20_000_000  # Several ticks of the clock that counts other threads' CPU time.


@cython.final
cdef class Backoff:
    """Each threaded call adds the time that it saved to a balance, or subtracts what it lost.

    The balance also grows with time, as a token bucket does. When it runs out, threads pause. The
    first pause is short, and they double until the balance has been full again.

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
        if others_cpu_time - self.cpu_time_at_review < (now - self.reviewed_at) / 2:
            self.paused_until, self.recorded_at = 0, self.paused_until
        else:
            self.paused_until, self.reviewed_at = now + REVIEW_PERIOD, now
            self.cpu_time_at_review = others_cpu_time

    cpdef bint record(self, double work, int n_threads, int64_t started, int64_t ended) noexcept:
        """Note a call that was estimated at `work`, and could have used several threads.

        Returns whether the balance has run out.
        """
        if n_threads == 1:
            self.slowness += (max((ended - started) / work, 1) - self.slowness) / 4
            return False
        allowance = <double>max(started - self.recorded_at, 0) / TIME_PER_ALLOWANCE
        self.balance = min(self.balance + allowance, <double>MAX_BALANCE)
        if self.balance == MAX_BALANCE:
            self.next_pause = REVIEW_PERIOD
        self.balance += self.slowness * work - (ended - started)
        self.recorded_at = ended
        return self.balance < 0

    cpdef void pause(self, int64_t now, double others_cpu_time) noexcept:
        self.paused_until, self.reviewed_at = now + self.next_pause, now
        self.cpu_time_at_review = others_cpu_time
        self.next_pause = min(2 * self.next_pause, <int64_t>MAX_PAUSE)
        self.balance, self.n_pauses = MIN_BALANCE, self.n_pauses + 1

    cpdef void reset(self) noexcept:
        self.balance, self.slowness, self.next_pause = MAX_BALANCE, 2, REVIEW_PERIOD
        self.paused_until = self.reviewed_at = self.recorded_at = 0
