"""How a call is timed for the dashboard."""

from itertools import cycle, islice
from time import perf_counter

from .calls import Function, Turns

SAMPLE_SECONDS = 0.02


class Rounds:
    """Each round is a new process, and `--interleave-rounds` takes the commits in turn.

    There are few samples in a round, or the confidence interval would hide how rounds differ.
    """

    rounds, repeat, number = 10, 2, 1


class Batch:
    """As many calls as fill a sample.

    asv itself times a single call when a benchmark has a `setup`, which is too short to measure.
    """

    def __init__(self, function: Function, turns: Turns) -> None:
        self.function, self.turns, self.calls = function, cycle(turns), 0
        deadline = perf_counter() + SAMPLE_SECONDS
        while not self.calls or perf_counter() < deadline:
            function(*next(self.turns))
            self.calls += 1

    def run(self) -> None:
        for arguments in islice(self.turns, self.calls):
            self.function(*arguments)

    def timer(self) -> float:
        """A clock on which `run` takes the time of one call."""
        return perf_counter() / self.calls
