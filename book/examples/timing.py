"""Runs the variants of an example program in turns, and reports their results and times.

Import it before NumPy.
"""

import argparse
import json
import os
import platform
import re
import shlex
import sys
import time
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)  # They could hold NumPy's BLAS back.

RECORD = Path(__file__).with_name("times.json")
DISTRIBUTIONS = {
    "NumPy": "numpy",
    "PyTorch": "torch",
    "ONNX Runtime": "onnxruntime",
    "llama.cpp": "llama-cpp-python",
    "Faiss": "faiss-cpu",
    "hnswlib": "hnswlib",
    "scikit-learn": "scikit-learn",
}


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


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--runs", type=int, default=3, help="the fastest counts")
    parser.add_argument("--record", action="store_true", help="keep the figures for the book")
    return parser


def race(variants: dict[str, Callable[[Stopwatch], float]], runs: int) -> dict[str, Any]:
    """Each variant's result, and the phases of its fastest run."""
    best: dict[str, Any] = {}
    for _ in range(runs):
        for name, program in variants.items():
            time.sleep(0.3)  # Until another library's threads sleep.
            watch = Stopwatch()
            result = program(watch)
            seconds = round(sum(watch.phases.values()), 4)
            if name not in best or seconds < best[name]["seconds"]:
                phases = {phase: round(each, 4) for phase, each in watch.phases.items()}
                best[name] = {"result": round(result, 4), "seconds": seconds, "phases": phases}
    return best


def report(measure: str, variants: dict[str, Any], note: str, record: bool, part: str = "") -> None:
    print(note)
    for name, run in variants.items():
        phases = ", ".join(f"{phase} {seconds:.3f}" for phase, seconds in run["phases"].items())
        print(f"{name:26} {measure} {run['result']:.5g} in {run['seconds']:.2f} s ({phases})")
    if record:
        libraries = {name.partition(",")[0] for name in variants}
        used = (each for library, each in DISTRIBUTIONS.items() if library in libraries)
        versions = {each: metadata.version(each) for each in used}
        keep({"note": note, "measure": measure, "versions": versions, "variants": variants}, part)


def keep(figures: dict[str, Any], part: str = "") -> None:
    """Record this script's figures for the book, under its name or that of a `part` of it."""
    script = Path(sys.argv[0])
    programs = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    programs[part or script.stem] = {
        "command": shlex.join(["python", f"book/examples/{script.name}", *sys.argv[1:]]),
        "machine": _machine(),
        **figures,
    }
    RECORD.write_text(json.dumps(programs, indent=1) + "\n")


def _machine() -> str:
    from threadpoolctl import threadpool_info

    from cykernels import get_num_threads
    from cykernels._runtime.dispatch import current_target

    path = Path("/proc/cpuinfo")
    info = dict(re.findall(r"(?m)^(.+?)\s*: (.+)$", path.read_text())) if path.exists() else {}
    cpu = info.get("model name", platform.machine())
    if "cpu family" in info:  # A virtual machine's name for its CPU may leave out the generation.
        cpu += f" (family {info['cpu family']}, model {info['model']})"
    text = f"{get_num_threads()} threads of {cpu}, with the `{current_target()}` target"
    for pool in threadpool_info():
        if "numpy" in pool["filepath"] and pool["internal_api"] == "openblas":
            text += f" and the `{pool['architecture']}` kernel of NumPy's OpenBLAS"
    return text
