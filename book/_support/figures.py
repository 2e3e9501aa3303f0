"""Charts and tables of the ops' measurements. No page states a measured figure itself."""

import json
from collections.abc import Iterable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from IPython.display import Markdown

from . import charts

RESULTS = json.loads((Path(__file__).parents[2] / "asv/comparison.json").read_text())
CASES: dict[str, Any] = RESULTS["cases"]
OURS, UNPOOLED = "cykernels", "cykernels-unpooled"
PEERS = {
    "numpy": "NumPy/SciPy",
    "torch": "PyTorch",
    "paddle": "Paddle",
    "jax": "JAX",
    "onnxruntime": "ONNX Runtime",
    "faiss": "Faiss",
    "sklearn": "scikit-learn",
    "ggml": "ggml",
}
_FIVE = "Paddle's five: `embedding`, `lookup_table`, `index_sample`, `expand_as`, `softmax`"
_FAMILIES = {
    _FIVE: "embedding lookup_table lookup_table_v2 index_sample expand expand_as expand_as_v2 "
    "softmax self_attention classifier",
    "Bags": "embedding_bag",
    "Quantising": "quantize",
    "`linear`": "linear",
    "Attention, norms, activations, rotary positions": "attention layer_norm rms_norm gelu silu "
    "rotary_embedding",
    "Exact search": "search SearchIndex range_search KNeighborsTransformer "
    "RadiusNeighborsTransformer",
    "k-means": "kmeans",
    "`top_k` and sampling": "top_k sample",
    "Losses, `log_softmax`, `logsumexp`": "log_softmax logsumexp cross_entropy "
    "cross_entropy_and_grad linear_cross_entropy linear_cross_entropy_and_grad",
    "Gradients and updates": "softmax_grad log_softmax_grad embedding_grad embedding_bag_grad "
    "index_sample_grad expand_grad embedding_update embedding_bag_update",
    "Optimisers": "SGD Adagrad Adam",
}
_FAMILY_OF = {op: family for family, ops in _FAMILIES.items() for op in ops.split()}
_NAMES = {OURS: OURS, UNPOOLED: "No cache"} | PEERS


def markdown_table(
    header: list[str], rows: Iterable[Iterable[object]], after: str = ""
) -> Markdown:
    lines = [header, [":--", *["--:"] * (len(header) - 1)], *rows]
    return Markdown("".join(f"| {' | '.join(map(str, line))} |\n" for line in lines) + f"\n{after}")


def _ratios(name: str, ours: str = OURS) -> dict[str, float]:
    """Each peer's time over cykernels'."""
    seconds = CASES[name]["seconds"]
    return {peer: seconds[peer] / seconds[ours] for peer in PEERS if peer in seconds}


def _lead(name: str, ours: str = OURS) -> float | None:
    return min(_ratios(name, ours).values(), default=None)


def _cases_by_row() -> dict[str, list[str]]:
    """The cases of each row of a summary. An op that has no family is an error."""
    rows: dict[str, list[str]] = {family: [] for family in _FAMILIES}
    contested = [name for name in CASES if _lead(name)]
    for name in contested:
        rows[_FAMILY_OF[name.partition(":")[0]]].append(name)
    random = [name for name in contested if CASES[name]["group"] == "random"]
    return rows | {"**All**": contested, "Those of them with random shapes": random}


def _mean_lead(names: list[str], ours: str = OURS) -> float:
    return geometric_mean(_lead(name, ours) for name in names)


def _lost(names: list[str]) -> str:
    return f"{sum(_lead(name) < 1 for name in names)} of {len(names)}"


def setting() -> Markdown:
    machine = RESULTS["hardware"]
    versions = ", ".join(f"{name} {number}" for name, number in RESULTS["versions"].items())
    commands = "\n".join(RESULTS["commands"])
    return Markdown(
        f"- **Hardware:** {machine['threads']} threads of {machine['cpu']}, with "
        f"{machine['cache_bytes'] >> 20} MiB of cache and the `{machine['simd']}` target, on "
        f"{machine['system']}.\n- **CPU features:** {', '.join(machine['features'])}.\n"
        f"- **Versions:** {versions}.\n\n```sh\n{commands}\n```"
    )


def summary() -> Markdown:
    rows = []
    for title, names in _cases_by_row().items():
        leads = [_lead(name) for name in names]
        figures = _mean_lead(names), _mean_lead(names, UNPOOLED), min(leads), max(leads)
        rows.append([title, _lost(names).replace(" ", "&nbsp;"), *(f"{n:.2f}" for n in figures)])
    return markdown_table(["Ops", "Cases lost", "Mean lead", "With no cache", "Min", "Max"], rows)


def by_peer() -> Markdown:
    """The README's table: each peer's mean, over the cases that it can run."""
    columns, rows = ["numpy", "torch", "onnxruntime"], []
    for title, names in _cases_by_row().items():
        ratios = {peer: [r[peer] for r in map(_ratios, names) if peer in r] for peer in PEERS}
        means = {peer: f"{geometric_mean(each):.1f}" for peer, each in ratios.items() if each}
        cells = [means.pop(peer, "") for peer in columns]
        others = ", ".join(f"{PEERS[peer]} {mean}" for peer, mean in means.items())
        others = others if title in _FAMILIES else ""
        rows.append([title, *cells, others, f"**{_mean_lead(names):.1f}**", _lost(names)])
    header = ["Ops", *map(PEERS.get, columns), "Others", "The fastest on each case", "Cases lost"]
    return markdown_table(header, rows)


def headline() -> Markdown:
    rows = _cases_by_row()
    every, five = rows["**All**"], rows[_FIVE]
    return Markdown(
        "Against the fastest other library on each case, single ops are on average "
        f"**{_mean_lead(every):.1f} times faster**, and Paddle's five **{_mean_lead(five):.1f} "
        f"times faster**. cykernels is slower on {_lost(every)} cases. Much of the lead comes from "
        "reusing the memory of freed results: with that turned off, those two means are "
        f"{_mean_lead(every, UNPOOLED):.1f} and {_mean_lead(five, UNPOOLED):.1f}."
    )


def leads(*ops: str) -> Markdown:
    names = [name for op in ops for name in CASES if name.startswith(f"{op}: ") and _lead(name)]
    return Markdown(charts.leads({name: _ratios(name) for name in names}, PEERS))


def memory_shares() -> Markdown:
    speeds = {name: case["memory"] for name, case in CASES.items() if "memory" in case}
    return Markdown(charts.memory_shares(speeds))


def training() -> Markdown:
    runs = RESULTS["training"]
    ours = runs[OURS]["seconds"]
    rows = (
        [_NAMES[name], f"{run['seconds']:.3f}", f"{run['seconds'] / ours:.1f}", run["loss"]]
        for name, run in runs.items()
    )
    return markdown_table(["Library", "Seconds", "Over cykernels'", "Mean loss"], rows)


def all_times() -> Markdown:
    seconds = {name: case["seconds"] for name, case in CASES.items()}
    ratios = {name: {OURS: 1.0} | _ratios(name) for name in CASES}
    winners = {name: min(each, key=each.__getitem__) for name, each in ratios.items()}
    return Markdown(charts.times(seconds, _NAMES, winners))
