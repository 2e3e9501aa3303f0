"""What the dashboard lists as a change, and what it says of its times."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from _website import dashboard
from asv.results import Results
from asv.runner import BenchmarkResult
from build_site import ASV

STEADY = [0.99, 1.01] * 10
NOISY = [0.7, 1.0, 1.0, 1.3] * 5
NAME = "ops.time_call"


def store(folder: Path, samples: list[float], factors: list[float]) -> Path:
    """A repository with a commit for each factor, whose times are `samples` times that factor."""

    def git(*arguments: str) -> str:
        command = ["git", "-c", "user.name=test", "-c", "user.email=", *arguments]
        return subprocess.check_output(command, cwd=folder, text=True).strip()

    benchmark = {"name": NAME, "version": "1", "params": [], "param_names": [], "type": "time"}
    results_dir = folder / "results"
    (results_dir / "m").mkdir(parents=True)
    (results_dir / "m/machine.json").write_text(json.dumps({"machine": "m", "version": 1}))
    (results_dir / "benchmarks.json").write_text(json.dumps({NAME: benchmark, "version": 2}))
    git("init", "--quiet")
    for factor in factors:
        git("commit", "--quiet", "--allow-empty", "--message", "Change")
        results = Results({"machine": "m"}, {}, git("rev-parse", "HEAD"), 0, "3", "env", {})
        times = [factor * sample for sample in samples]
        results.add_result(benchmark, BenchmarkResult([factor], [times], [1], 0, "", None))
        results.save(str(results_dir))
    return results_dir


@pytest.mark.parametrize(
    ("samples", "factors", "regressions"),
    [
        (STEADY, [1, 1.3], 1),
        (STEADY, [1, 1, 1.5, 1.5], 1),
        (STEADY, [1, 1.15], 0),
        (STEADY, [1, 1.15, 1.3], 0),
        (STEADY, [1.5, 1], 0),
        (NOISY, [1, 1.5], 0),
        (NOISY, [1, 3], 1),
        ([1.0], [1, 5], 0),
    ],
)
def test_regressions(
    tmp_path: Path, samples: list[float], factors: list[float], regressions: int
) -> None:
    config = json.loads((ASV / "asv.conf.json").read_text())
    config |= {"repo": str(tmp_path), "results_dir": str(store(tmp_path, samples, factors))}
    (tmp_path / "asv.conf.json").write_text(json.dumps(config))
    (tmp_path / "changes.py").symlink_to(ASV / "changes.py")
    subprocess.run([sys.executable, "-m", "asv", "publish", "-o", "html"], cwd=tmp_path, check=True)
    listed = json.loads((tmp_path / "html/regressions.json").read_text())["regressions"]
    assert len(listed) == regressions


@pytest.mark.parametrize(
    ("samples", "interleaved", "level"),
    [
        (STEADY, True, "info"),
        (NOISY, True, "warning"),
        (STEADY[:6], True, "danger"),
        (STEADY, False, "danger"),
    ],
)
def test_notice(tmp_path: Path, samples: list[float], interleaved: bool, level: str) -> None:
    times = dashboard.statistics_of_times(store(tmp_path, samples, [1, 1]))
    assert dashboard.notice(times, 0.2, interleaved)[0] == level
