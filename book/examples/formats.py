"""The size, error, perplexity and speed of each quantised format, on DistilGPT-2."""

from timing import keep, make_parser  # isort: skip (before NumPy)

import time
from collections.abc import Callable
from typing import Any

import gpt2
import hub
import numpy as np
from perplexity import MANUAL, cut_into_windows

import cykernels as ck

FORMATS = ["rowwise8", "Q8_0", "Q6_K", "Q5_1", "Q5_K", "Q5_0", "Q4_K", "Q4_1", "Q4_0", "rowwise4"]


def fastest_times(tables: dict[str, Any], call: Callable[[Any], object], runs: int) -> list[float]:
    """In milliseconds, for each table. They take turns, so that all meet the same noise."""
    times = np.empty((runs, len(tables)))
    for run in range(runs):
        for place, table in enumerate(tables.values()):
            started = time.perf_counter()
            call(table)
            times[run, place] = 1000 * (time.perf_counter() - started)
    return times.min(axis=0).tolist()


def main() -> None:
    options = make_parser(__doc__).parse_args()
    weights, tokenizer = gpt2.read_weights(), hub.read_tokenizer(gpt2.MODEL)
    windows = cut_into_windows(np.array(tokenizer.encode(MANUAL).ids))
    words = weights["wte.weight"]
    tables = {"float32": words} | {name: ck.quantize(words, format=name) for name in FORMATS}

    def perplexity_with(layers: str, head: str) -> float:
        model = gpt2.quantized(weights, layers, head)
        losses = np.concatenate([gpt2.losses(model, ids) for ids in windows])
        return float(np.exp(losses.mean(dtype=np.float64)))

    def error(table: Any) -> float:
        decoded = ck.embedding(np.arange(len(table)), table)
        return float(100 * np.linalg.norm(decoded - words) / np.linalg.norm(words))

    columns = {
        "Bits a value": [8 * table.data.nbytes / words.size for table in tables.values()],
        "Error, %": [error(table) for table in tables.values()],
        "Perplexity, layers": [perplexity_with(name, "float32") for name in tables],
        "Perplexity, all": [perplexity_with(name, name) for name in tables],
    }
    x, bags = words[:256], np.random.default_rng(0).integers(0, len(words), (1024, 32))
    calls: dict[str, Callable[[Any], object]] = {
        "`linear`, 1 query": lambda table: ck.linear(x[0], table),
        "`linear`, 256 queries": lambda table: ck.linear(x, table),
        "`search`, 1 query": lambda table: ck.search(x[0], table, 10),
        "1024 bags of 32": lambda table: ck.embedding_bag(bags, table),
    }
    columns |= {name: fastest_times(tables, call, 3 * options.runs) for name, call in calls.items()}
    rounded = {name: [round(each, 2) for each in column] for name, column in columns.items()}
    print(f"{'':22}", *(f"{name:>8}" for name in tables))
    for name, column in rounded.items():
        print(f"{name:22}", *(f"{each:8}" for each in column))
    if options.record:
        keep({"formats": list(tables), "columns": rounded})


if __name__ == "__main__":
    main()
