"""Time embedding, softmax and search on 1, 2, 4 ... threads, beside PyTorch.

    python asv/compare_threads.py [--only TEXT]

Each library runs in a process of its own, so that neither's idle threads slow the other. A time
is the median of calls made back to back.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import cykernels
import numpy as np
import torch

SECONDS, MIN_CALLS = 0.1, 3
Calls = dict[str, Callable[[], object]]


def uniform(*shape: int) -> np.ndarray:
    values = np.random.default_rng(shape).random(shape, np.float32)
    values -= 0.5
    return values


def embedding(n_ids: int, n_rows: int, width: int) -> Calls:
    arrays = np.random.default_rng(0).integers(n_rows, size=n_ids), uniform(n_rows, width)
    theirs = partial(torch.nn.functional.embedding, *map(torch.from_numpy, arrays))
    return {"cykernels": partial(cykernels.embedding, *arrays), "torch": theirs}


def softmax(n_rows: int, width: int) -> Calls:
    x = uniform(n_rows, width)
    theirs = partial(torch.softmax, torch.from_numpy(x), -1)
    return {"cykernels": partial(cykernels.softmax, x), "torch": theirs}


def search(n_queries: int, n_rows: int, width: int) -> Calls:
    arrays = uniform(n_queries, width), uniform(n_rows, width)
    queries, table = map(torch.from_numpy, arrays)
    ours = partial(cykernels.search, *arrays, 10)
    return {"cykernels": ours, "torch": lambda: (queries @ table.T).topk(10)}


CASES = [
    (embedding, "{} ids of {}x{}", (512, 50257, 768)),
    (embedding, "{} ids of {}x{}", (32768, 50257, 768)),
    (embedding, "{} ids of {}x{}", (500_000, 2_000_000, 32)),
    (softmax, "{}x{}", (1, 151936)),
    (softmax, "{}x{}", (256, 1000)),
    (softmax, "{}x{}", (49152, 512)),
    (softmax, "{}x{}", (512, 50257)),
    (search, "{} in {}x{}", (1, 200_000, 384)),
    (search, "{} in {}x{}", (16, 20_000, 384)),
    (search, "{} in {}x{}", (256, 200_000, 384)),
    (search, "{} in {}x{}", (4096, 10_000, 128)),
]


def median_seconds(call: Callable[[], object]) -> float:
    call()
    times: list[float] = []
    end = time.perf_counter() + SECONDS
    while (start := time.perf_counter()) < end or len(times) < MIN_CALLS:
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(library: str, cases: list, counts: list[int]) -> list[list[float]]:
    results = []
    for make, _, sizes in cases:
        call, times = make(*sizes)[library], []
        for count in counts:
            {"cykernels": cykernels, "torch": torch}[library].set_num_threads(count)
            times.append(median_seconds(call))
        results.append(times)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="run the ops whose names contain this")
    only = parser.parse_args().only
    cases = [case for case in CASES if only in case[0].__name__]
    counts = [2**i for i in range((os.cpu_count() or 1).bit_length())]
    results = []
    for library in ("cykernels", "torch"):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            results.append(process.submit(measure, library, cases, counts).result())

    print("Microseconds on so many threads and, in brackets, PyTorch's time over that.\n")
    print(f"| Case | {' | '.join(map(str, counts))} |\n| --- |" + " ---: |" * len(counts))
    for (make, name, sizes), ours, theirs in zip(cases, *results, strict=True):
        cells = [f"{1e6 * a:.0f} ({b / a:.1f})" for a, b in zip(ours, theirs, strict=True)]
        print(f"| {make.__name__}, {name.format(*sizes)} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
