"""An asv plugin that decides which differences between commits the dashboard lists as changes.

asv fits steps to a long history. Given a few commits, it takes noise for steps and misses real
ones. Here a commit is compared with the one measured before it.
"""

import math
from itertools import pairwise
from statistics import fmean, median
from typing import Any, NamedTuple

from asv.publishing import OutputPublisher
from asv.results import Results, iter_results

# As asv has it: the first revision, one past the last, the median, the minimum, the mean deviation.
Step = tuple[int, int, float, float, float]


class Point(NamedTuple):
    revision: int
    value: float
    low: float  # The ends of the 99% confidence interval.
    high: float


def steps(points: list[Point], threshold: float) -> list[Step]:
    """Cut where a commit differs from the last, by more than both the threshold and the noise."""

    def differ(a: list[Point], b: list[Point]) -> bool:
        less, more = sorted(median(point.value for point in run) for run in (a, b))
        return more > less * (1 + threshold)

    runs = [points[:1]] if points else []
    for last, point in pairwise(points):
        if differ([last], [point]) and (point.low > last.high or point.high < last.low):
            runs.append([])
        runs[-1].append(point)
    # The dashboard gives a change as that between two runs' medians, so they too must differ.
    merged = runs[:1]
    for run in runs[1:]:
        if differ(merged[-1], run):
            merged.append([])
        merged[-1] += run
    return [_step(run) for run in merged]


def _step(run: list[Point]) -> Step:
    values = [point.value for point in run]
    middle = median(values)
    deviation = fmean(abs(value - middle) for value in values)
    return run[0].revision, run[-1].revision + 1, middle, min(values), deviation


def _point(revision: int, results: Results, benchmark: Any, case: int) -> Point:
    name, params = benchmark["name"], benchmark["params"]
    value = results.get_result_value(name, params)[case]
    if statistics := results.get_result_stats(name, params)[case]:
        # asv stores no interval for a single sample, which therefore differs from nothing.
        low, high = statistics.get("ci_99_a", -math.inf), statistics.get("ci_99_b", math.inf)
        return Point(revision, value, low, high)
    return Point(revision, value, value, value)  # Memory is measured once.


class Changes(OutputPublisher):
    name = "changes"
    order = 0  # Before the list of benchmarks and the regressions, which read the steps.

    @classmethod
    def publish(cls, conf: Any, repo: Any, benchmarks: Any, graphs: Any, revisions: Any) -> None:
        stored = [each for each in iter_results(conf.results_dir) if each.commit_hash in revisions]
        for name, benchmark in benchmarks.items():
            for graph in graphs.get_graph_group(name):
                # A graph is of one machine and one environment.
                sources = {
                    revisions[each.commit_hash]: each
                    for each in stored
                    if each.params.items() <= graph.params.items()
                }
                rows, series = graph.get_data(), graph.get_steps()
                if graph.scalar_series:
                    rows, series = [(at, [value], None) for at, value, _ in rows], [series]
                for case, fitted in enumerate(series):
                    measured = [at for at, values, _ in rows if values[case] is not None]
                    points = [_point(at, sources[at], benchmark, case) for at in measured]
                    fitted[:] = steps(points, conf.regressions_thresholds[".*"])
