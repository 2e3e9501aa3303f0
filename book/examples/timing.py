"""Runs the variants of an example program in turns, and reports their results and times."""

import argparse
import json
import os
import platform
import re
import shlex
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cykernels._runtime.dispatch import current_target

RECORD = Path(__file__).with_name("times.json")


class Stopwatch:
    """Adds up the seconds that each phase of a program takes."""

    def __init__(self) -> None:
        self.phases: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, phase: str) -> None:
        """Charge the time since the last lap to `phase`."""
        now = time.perf_counter()
        self.phases[phase] = self.phases.get(phase, 0) + now - self._last
        self._last = now


def make_parser(description: str | None, runs: int = 3) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--runs", type=int, default=runs, help="the fastest counts")
    parser.add_argument("--record", action="store_true", help="keep the figures for the book")
    return parser


def race(variants: dict[str, Callable[[Stopwatch], float]], runs: int) -> dict[str, Any]:
    """Each variant's result, and the phases of its fastest run."""
    best: dict[str, Any] = {}
    for _ in range(runs):
        for name, program in variants.items():
            watch = Stopwatch()
            result = program(watch)
            seconds = round(sum(watch.phases.values()), 3)
            if name not in best or seconds < best[name]["seconds"]:
                phases = {phase: round(each, 3) for phase, each in watch.phases.items()}
                best[name] = {"result": round(result, 4), "seconds": seconds, "phases": phases}
    return best


def report(measure: str, variants: dict[str, Any], note: str, record: bool) -> None:
    print(note)
    for name, run in variants.items():
        phases = ", ".join(f"{phase} {seconds:.3f}" for phase, seconds in run["phases"].items())
        print(f"{name:26} {measure} {run['result']:.5g} in {run['seconds']:.2f} s ({phases})")
    if record:
        keep({"note": note, "measure": measure, "variants": variants})


def keep(figures: dict[str, Any]) -> None:
    """Record this script's figures for the book."""
    script = Path(sys.argv[0])
    programs = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    programs[script.stem] = {
        "command": shlex.join(["python", f"book/examples/{script.name}", *sys.argv[1:]]),
        "machine": f"{os.cpu_count()} cores of {_processor()}",
        **figures,
    }
    RECORD.write_text(json.dumps(programs, indent=1) + "\n")


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.+)", info.read_text()) if info.exists() else []
    return f"{models[0] if models else platform.machine()} ({current_target()})"
