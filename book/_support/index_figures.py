"""The committed measurements of SearchIndex: its changes, and its speed against its recall."""

import json
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from IPython.display import Markdown

from .figures import markdown_table

_ASV = Path(__file__).parents[2] / "asv"
_CHANGES, _RECALL = (
    json.loads((_ASV / name).read_text()) for name in ("index_changes.json", "recall.json")
)
_STYLES = {"cykernels": ("#0b62a4", "o"), "Faiss": ("#c8590a", "s"), "hnswlib": ("#2a7d46", "^")}


def _method(record: dict[str, Any], script: str) -> str:
    machine = record["hardware"]
    return (
        f"Measured on {machine['threads']} threads of {machine['cpu']}, by `python asv/{script}`."
    )


def changes() -> Markdown:
    rows = (
        [name, f"{time * 1e3:.3g}&nbsp;ms" if time > 1e-3 else f"{time * 1e6:.0f}&nbsp;µs"]
        for name, time in _CHANGES["seconds"].items()
    )
    return markdown_table(["Step", "Time"], rows, _method(_CHANGES, "time_index_changes.py"))


def speed_against_recall() -> None:
    figure, both = plt.subplots(2, figsize=(4.6, 6.4), sharex=True, layout="constrained")
    titles = {"batch": "1000 queries in one call", "singly": "One query at a time"}
    for axes, (key, title) in zip(both, titles.items(), strict=True):
        for name, library in _RECALL["libraries"].items():
            recalls, speeds = ([each[k] for each in library["points"]] for k in ("recall", key))
            color, marker = _STYLES[name]
            axes.plot(recalls, speeds, color=color, marker=marker, label=name)
        axes.set(title=title, xlim=(0.78, 1.005), yscale="log", ylabel="Queries a second")
        axes.grid(which="both", alpha=0.3)
    both[0].legend()
    both[1].set_xticks([0.8, 0.85, 0.9, 0.95, 1])
    figure.supxlabel("Recall of the 10 nearest", size="medium")
    plt.show()


def leads_at_recall(recall: float, key: str) -> dict[str, float]:
    """Each peer's time over cykernels', interpolated between the two points nearest to `recall`."""
    speeds = {}
    for name, library in _RECALL["libraries"].items():
        recalls, rates = np.array([(each["recall"], each[key]) for each in library["points"]]).T
        speeds[name] = np.exp(np.interp(recall, recalls, np.log(rates), np.nan, np.nan))
    ours = speeds.pop("cykernels")
    return {name: ours / speed for name, speed in speeds.items()}


def recall_reached() -> Markdown:
    libraries, (n_rows, width) = _RECALL["libraries"], _RECALL["shape"]
    rows = (
        [each["setting"], f"{each['recall']:.3f}", f"{each['batch']:,}", f"{each['singly']:,}"]
        for each in libraries["cykernels"]["points"]
    )
    builds = ", ".join(f"{name} {each['build_seconds']} s" for name, each in libraries.items())
    versions = " and ".join(f"{name} {number}" for name, number in _RECALL["versions"].items())
    after = (
        f"The vectors are {_RECALL['vectors']}: {n_rows:,} rows of {width}, scaled to length 1. "
        f"Building took: {builds}. {_method(_RECALL, 'compare_recall.py')} It used {versions}."
    )
    header = ["Recall asked", "Reached", "Queries a second", "One at a time"]
    return markdown_table(header, rows, after)
