"""The back-off, on a made-up clock. Times are in nanoseconds."""

import pytest

from cykernels._runtime.backoff import Backoff

WORK, TIME_SLICE = 100_000, 4_000_000


class Program:
    """Makes one call after another, as the runtime would."""

    def __init__(self):
        self.backoff, self.now, self.others_cpu_time = Backoff(), 1, 0

    def run(self, n_calls, serial=WORK, threaded=WORK // 2, others_spin=False):
        """Return the share of calls that got threads, and the mean time of a call."""
        started, n_threaded = self.now, 0
        for _ in range(n_calls):
            if self.backoff.needs_review(self.now):
                self.backoff.review(self.now, self.others_cpu_time)
            n_threads = 1 if self.backoff.is_active(self.now) else 2
            ended = self.now + (serial if n_threads == 1 else threaded)
            self.others_cpu_time += others_spin * (ended - self.now)
            if self.backoff.record(WORK, n_threads, self.now, ended):
                self.backoff.pause(ended, self.others_cpu_time)
            self.now, n_threaded = ended, n_threaded + (n_threads > 1)
        return n_threaded / n_calls, (self.now - started) / n_calls


@pytest.fixture
def program():
    return Program()


def test_threads_that_gain_are_kept(program):
    assert program.run(1000) == (1, WORK / 2)
    assert program.backoff.n_pauses == 0


def test_a_stray_delay_now_and_then_costs_nothing(program):
    for _ in range(20):
        program.run(1, threaded=TIME_SLICE)
        assert program.run(200)[0] == 1


def test_one_long_delay_causes_only_a_short_pause(program):
    for n_pauses in range(1, 10):
        program.run(1, threaded=5 * TIME_SLICE)
        assert 0.75 < program.run(1000)[0] < 1
        assert program.backoff.n_pauses == n_pauses


def test_delays_that_are_far_apart_do_not_add_up(program):
    for _ in range(20):
        assert program.run(2, threaded=TIME_SLICE)[0] == 1
        program.now += 10**9


def test_busy_cores_cost_little_more_than_one_thread(program):
    assert program.run(50_000, threaded=TIME_SLICE)[1] < 1.05 * WORK
    assert program.backoff.n_pauses > 0


def test_threads_are_not_tried_while_this_process_keeps_the_cores_busy(program):
    program.run(10, threaded=TIME_SLICE, others_spin=True)
    assert program.run(50_000, threaded=TIME_SLICE, others_spin=True)[0] == 0
    program.now += 10**10  # A rest, after which the work goes on.
    assert program.run(1000, threaded=TIME_SLICE, others_spin=True)[0] < 0.005
    assert program.run(5000)[0] > 0.9


def test_threads_return_within_a_second(program):
    program.run(1000, threaded=100 * TIME_SLICE)
    program.run(1_000_000_000 // WORK)
    assert program.run(1000)[0] == 1


def test_work_that_is_slow_on_any_number_of_threads_keeps_them(program):
    assert program.run(2000, serial=20 * WORK, threaded=10 * WORK)[0] > 0.95


def test_reset_ends_a_pause(program):
    program.run(100, threaded=TIME_SLICE)
    assert program.backoff.is_active(program.now)
    program.backoff.reset()
    assert not program.backoff.is_active(program.now)
