"""Semantic search in SciPy's docstrings, with a sentence encoder.

To score the search, each function's summary line is a query, which is a hit if one of the ten
nearest paragraphs belongs to that function.
"""

import itertools
import sys
from functools import partial
from typing import Any

import bert
import numpy as np
from manual import PACKAGES, read_manual
from timing import Stopwatch, make_parser, race, report
from with_numpy import substituted

import cykernels as ck

BATCH = 256


def search(encoder: bert.Encoder, texts: list[str], asked: list[str], watch: Stopwatch) -> Any:
    """For each query that is `asked`, the places of the ten nearest `texts`."""
    vectors, queries = encoder.encode(texts), encoder.encode(asked)
    watch.lap("encoding")
    index = ck.SearchIndex(vectors)
    watch.lap("index")
    # A service answers each query as it comes, and an evaluation has them all at once.
    for size, phase in [(1, "queries one at a time"), (BATCH, f"queries {BATCH} at a time")]:
        batches = (queries[start : start + size] for start in range(0, len(queries), size))
        found = [index.search(batch, 10).indices for batch in batches]
        watch.lap(phase)
    return np.concatenate(found)


def main() -> None:
    parser = make_parser(__doc__, runs=1)
    parser.add_argument("--query", default="smooth a noisy image with a gaussian blur")
    parser.add_argument("--model", default=bert.MODEL, help="a name on the hub, or a folder")
    parser.add_argument("--packages", nargs="+", choices=PACKAGES, default=PACKAGES)
    options = parser.parse_args()
    exact, quantized = bert.Encoder(options.model), bert.Encoder(options.model, "Q8_0")
    manual = read_manual(options.packages)
    owners, n_runs = np.array(manual.owners), itertools.count()

    def hit_rate(encoder: bert.Encoder, watch: Stopwatch) -> float:
        *found, answer = search(
            encoder, manual.paragraphs, [*manual.summaries, options.query], watch
        )
        if next(n_runs) == 0:
            print(f"Nearest to {options.query!r}:")
            for place in answer[:3]:
                print(f"  {manual.names[owners[place]]}: {manual.paragraphs[place][:70]}")
        return float((owners[found] == np.arange(len(found))[:, None]).any(1).mean())

    variants = {  # The fastest comes first, so that the query's answer does.
        "cykernels, Q8_0": partial(hit_rate, quantized),
        "cykernels, float32": partial(hit_rate, exact),
        "NumPy, float32": substituted(partial(hit_rate, exact), bert, sys.modules[__name__]),
    }
    print(f"Encoding {len(owners)} paragraphs in {len(variants)} ways. That can take minutes.")
    runs = dict(reversed(race(variants, options.runs).items()))
    note = f"There are {len(manual.summaries)} queries and {len(owners)} paragraphs."
    report("hit rate", runs, note, options.record)


if __name__ == "__main__":
    main()
