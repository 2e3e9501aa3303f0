"""Charts and tables of the committed measurements. No page states a measured figure itself."""

import json
from collections.abc import Iterable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import matplotlib.pyplot as plt
from IPython.display import Markdown
from matplotlib.axes import Axes

_BOOK = Path(__file__).parents[1]
RESULTS = json.loads((_BOOK.parent / "asv/comparison.json").read_text())
CASES: dict[str, Any] = RESULTS["cases"]
OURS, UNPOOLED = "cykernels", "cykernels-unpooled"
PEERS = {
    "numpy": ("NumPy/SciPy", "#0072b2", "o"),
    "torch": ("PyTorch", "#d55e00", "s"),
    "paddle": ("Paddle", "#009e73", "^"),
    "jax": ("JAX", "#cc79a7", "D"),
    "onnxruntime": ("ONNX Runtime", "#555555", "v"),
}
_NAMES = {OURS: OURS} | {peer: style[0] for peer, style in PEERS.items()}


def _table(header: list[str], rows: Iterable[Iterable[object]], after: str = "") -> Markdown:
    lines = [header, [":--", *["--:"] * (len(header) - 1)], *rows]
    return Markdown("".join(f"| {' | '.join(map(str, line))} |\n" for line in lines) + f"\n{after}")


def _lead(name: str, ours: str = OURS) -> float | None:
    seconds = CASES[name]["seconds"]
    rivals = [seconds[peer] for peer in PEERS if peer in seconds]
    return min(rivals) / seconds[ours] if rivals else None


def _contested(*groups: str) -> list[str]:
    return [name for name, case in CASES.items() if case["group"] in groups and _lead(name)]


def _rows_of(names: list[str], xlabel: str) -> Axes:
    _, axes = plt.subplots(figsize=(8, 1.1 + 0.26 * len(names)), layout="constrained")
    axes.set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.4, -0.6))
    axes.set_xlabel(xlabel)
    axes.tick_params(labelsize=9, left=False)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.set_axisbelow(True)
    return axes


def _show(axes: Axes) -> None:
    axes.figure.legend(loc="outside upper right", ncols=5, frameon=False, fontsize=9)
    plt.show()


def setting() -> Markdown:
    machine = RESULTS["hardware"]
    versions = ", ".join(f"{name} {number}" for name, number in RESULTS["versions"].items())
    commands = "\n".join(RESULTS["commands"])
    return Markdown(
        f"- **Hardware:** {machine['threads']} threads of {machine['cpu']}, with "
        f"{machine['cache_bytes'] >> 20} MiB of cache and the `{machine['simd']}` target, on "
        f"{machine['system']}.\n- **Versions:** {versions}.\n\n```sh\n{commands}\n```"
    )


def summary() -> Markdown:
    rows = []
    for group in dict.fromkeys(case["group"] for case in CASES.values()):
        if leads := [_lead(name) for name in _contested(group)]:
            unpooled = geometric_mean(_lead(name, UNPOOLED) for name in _contested(group))
            figures = geometric_mean(leads), unpooled, min(leads), max(leads)
            losses = f"{sum(lead < 1 for lead in leads)} of {len(leads)}"
            rows.append([group, *(f"{each:.2f}" for each in figures), losses])
    return _table(["Group", "Mean lead", "With no pool", "Lowest", "Highest", "Cases lost"], rows)


def leads(*groups: str) -> None:
    names = _contested(*groups)
    axes = _rows_of(names, "the peer's time over cykernels' (in the red, the peer is faster)")
    for peer, (title, color, marker) in PEERS.items():
        times = [(row, CASES[name]["seconds"]) for row, name in enumerate(names)]
        if points := [(each[peer] / each[OURS], row) for row, each in times if peer in each]:
            axes.scatter(*zip(*points, strict=True), 24, color, marker=marker, label=title)
    axes.set_xscale("log", base=2)
    low, high = min(0.7, axes.get_xlim()[0]), axes.get_xlim()[1]
    axes.axvspan(low, 1, color="#fde3e0", zorder=0)
    axes.set_xlim(low, high)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(color="#e5e5e5")
    _show(axes)


def memory_shares() -> None:
    speeds = {name: case["memory"] for name, case in CASES.items() if "memory" in case}
    axes = _rows_of(list(speeds), "GB/s, read plus written")
    ours = [each["bytes_per_second"] / 1e9 for each in speeds.values()]
    limits = [each["loop_bytes_per_second"] / 1e9 for each in speeds.values()]
    axes.barh(range(len(ours)), limits, 0.8, color="#dddddd", label="the plain loop")
    axes.barh(range(len(ours)), ours, 0.45, color="#0072b2", label=OURS)
    for row, (rate, limit, each) in enumerate(zip(ours, limits, speeds.values(), strict=True)):
        text = f" {rate / limit:.0%} of a {each['loop']}"
        axes.text(max(rate, limit), row, text, va="center", size=9)
    axes.margins(x=0.25)
    _show(axes)


def training() -> Markdown:
    runs = RESULTS["training"]
    ours = runs[OURS]["seconds"]
    rows = (
        [_NAMES[name], f"{run['seconds']:.3f}", f"{run['seconds'] / ours:.1f}", run["loss"]]
        for name, run in runs.items()
    )
    return _table(["Library", "Seconds", "Over cykernels'", "Mean loss"], rows)


def all_times() -> Markdown:
    def cell(seconds: float | None) -> str:
        return "" if seconds is None else f"{seconds * 1e6:,.{int(seconds < 1e-4)}f}"

    titles = {OURS: OURS, UNPOOLED: "No pool"} | _NAMES
    rows = ([name, *(cell(case["seconds"].get(t)) for t in titles)] for name, case in CASES.items())
    table = _table(["Case", *titles.values()], rows).data
    return Markdown(f":::{{dropdown}} Microseconds per call\n{table}\n:::")


def program(name: str) -> Markdown:
    """What an example program recorded."""
    record = json.loads((_BOOK / "examples/times.json").read_text())[name]
    runs = record["variants"].values()
    rows = [
        [record["measure"].capitalize(), *(f"{run['result']:.5g}" for run in runs)],
        ["**In all**, seconds", *(f"**{run['seconds']:.2f}**" for run in runs)],
    ]
    for phase in next(iter(runs))["phases"]:
        rows.append([phase.capitalize(), *(f"{run['phases'][phase]:.3f}" for run in runs)])
    after = f"{record['note']} Measured on {record['machine']}, by `{record['command']}`."
    return _table(["", *record["variants"]], rows, after)
