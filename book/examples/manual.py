"""The prose of SciPy's docstrings, as a text to search and to learn from."""

import importlib
import inspect
from dataclasses import dataclass

PACKAGES = ["fft", "integrate", "interpolate", "linalg", "ndimage", "optimize", "signal"]
PACKAGES += ["sparse", "spatial", "special", "stats"]


@dataclass
class Manual:
    names: list[str]
    summaries: list[str]
    paragraphs: list[str]
    owners: list[int]  # Each paragraph's place in `names`.


def read_manual(packages: list[str] = PACKAGES) -> Manual:
    manual = Manual([], [], [], [])
    for package in packages:
        module = importlib.import_module(f"scipy.{package}")
        for name, function in inspect.getmembers(module, inspect.isfunction):
            prose = (inspect.getdoc(function) or "").partition("\nExamples\n")[0]
            summary, *paragraphs = (" ".join(part.split()) for part in prose.split("\n\n"))
            if paragraphs and name in module.__all__:
                manual.owners += [len(manual.names)] * len(paragraphs)
                manual.names.append(f"{package}.{name}")
                manual.summaries.append(summary)
                manual.paragraphs += paragraphs
    return manual
