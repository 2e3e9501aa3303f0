"""Tables of what the programs in examples/ recorded."""

import json
from pathlib import Path

from IPython.display import Markdown

from .figures import markdown_table
from .index_figures import leads_at_recall

_RECORDS = json.loads((Path(__file__).parents[1] / "examples/times.json").read_text())
_IN_8_BITS = "cykernels, Q8_0"
_INDEXES = ("cykernels", "Faiss", "hnswlib")


def _method(name: str) -> str:
    record = _RECORDS[name]
    method = f"Measured on {record['machine']}, by `{record['command']}`."
    versions = ", ".join(" ".join(each) for each in record.get("versions", {}).items())
    return f"{method} It used {versions}." if versions else method


def formats(columns: list[str], method: bool = False) -> Markdown:
    """Some of what was recorded for each quantised format."""
    record = _RECORDS["formats"]
    cells = ([f"{each:,.2f}" for each in record["columns"][name]] for name in columns)
    rows = zip((f"`{name}`" for name in record["formats"]), *cells, strict=True)
    return markdown_table(["Format", *columns], rows, _method("formats") if method else "")


def program(name: str) -> Markdown:
    """Each variant's result, and its seconds in each phase."""
    record = _RECORDS[name]
    phases = next(iter(record["variants"].values()))["phases"]
    rows = (
        [variant, f"{run['result']:.5g}", *(f"{run['phases'][each]:.3f}" for each in phases)]
        for variant, run in record["variants"].items()
    )
    times = [f"{each.capitalize()}, seconds" for each in phases] if len(phases) > 1 else ["Seconds"]
    header = ["", record["measure"].capitalize(), *times]
    return markdown_table(header, rows, f"{record['note']} {_method(name)}")


def _leads(name: str, phase: str | None, ours: str, *peers: str) -> dict[str, float]:
    """Each peer's time over cykernels', in one phase or in all."""
    runs = _RECORDS[name]["variants"]
    seconds = {k: run["phases"][phase] if phase else run["seconds"] for k, run in runs.items()}
    return {peer.partition(",")[0]: seconds[peer] / seconds[ours] for peer in peers}


def _in_words(peer: str, lead: float) -> str:
    if 0.95 <= lead < 1.05:
        return f"as fast as {peer}"
    if lead < 1:
        return f"*{1 / lead:.1f} times slower than {peer}*"
    return f"**{lead:.{0 if lead >= 10 else 1}f} times faster** than {peer}"


def jobs() -> Markdown:
    """Whole jobs, against what their users would otherwise pick."""
    floats = ("cykernels, float32", "ONNX Runtime, float32")
    integers = (_IN_8_BITS, "ONNX Runtime, int8")
    llamas = (_IN_8_BITS, "llama.cpp, Q8_0")
    clusterers = ("cykernels", "scikit-learn")
    leads = {
        "Encoding paragraphs with MiniLM, in float32": _leads("encoder", "paragraphs", *floats),
        "The same in 8 bits": _leads("encoder", "paragraphs", *integers),
        "Encoding one short query, in 8 bits": _leads("encoder", "queries", *integers),
        "Generating text with SmolLM2, in 8 bits": _leads("generate", None, *llamas),
        "Taking a text's perplexity with it": _leads("perplexity", None, *llamas),
        "Searching 7,670 vectors exactly, in batches": _leads("search", "256 at a time", *_INDEXES),
        "The same, one query at a time": _leads("search", "one at a time", *_INDEXES),
        "Searching 249,000 at a recall of 0.95, in a batch": leads_at_recall(0.95, "batch"),
        "The same, query by query": leads_at_recall(0.95, "singly"),
        "Clustering words (most of the gain is in seeding)": _leads("clusters", None, *clusterers),
        "Training word vectors": _leads("word_vectors", None, floats[0], "PyTorch, float32"),
    }
    rows = (
        f"| {job} | {', '.join(_in_words(*each) for each in by_peer.items())} |\n"
        for job, by_peer in leads.items()
    )
    return Markdown(f"| Job | cykernels is |\n| --- | --- |\n{''.join(rows)}")
