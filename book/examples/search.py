"""Semantic search in SciPy's docstrings, with a sentence encoder.

To score the search, each function's summary line is a query, which is a hit if one of the ten
nearest paragraphs belongs to that function. Then the encoder and the index are each timed.
"""

from timing import Stopwatch, make_parser, race, report  # isort: skip (before NumPy)

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import bert
import numpy as np
import with_numpy
from bert import Array
from manual import PACKAGES, read_manual

import cykernels as ck

K, BATCH = 10, 256
Search = Callable[[Array], Array]


def with_index(index_type: Any, vectors: Array) -> Search:
    index = index_type(vectors)
    return lambda queries: index.search(queries, K).indices


def with_faiss(vectors: Array) -> Search:
    import faiss

    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    return lambda queries: index.search(queries, K)[1]


def with_hnswlib(vectors: Array) -> Search:
    import hnswlib

    index = hnswlib.Index("ip", vectors.shape[1])
    index.init_index(len(vectors), M=16, ef_construction=100)
    index.add_items(vectors)
    index.set_ef(40)
    return lambda queries: index.knn_query(queries, K)[0]


def race_indexes(vectors: Array, queries: Array, runs: int) -> dict[str, Any]:
    tenth_best = ck.search(queries, vectors, K).values[:, -1:]

    def recall(build: Callable[[Array], Search], watch: Stopwatch) -> float:
        search = build(vectors)
        watch.lap("building")
        # A service answers each query as it comes, and an evaluation has them all at once.
        for size, phase in [(1, "one at a time"), (BATCH, f"{BATCH} at a time")]:
            found = [search(queries[at : at + size]) for at in range(0, len(queries), size)]
            watch.lap(phase)
        scores = ck.linear(queries, vectors, ids=np.concatenate(found))
        return float(np.mean(scores >= tenth_best - 1e-5))  # Many paragraphs occur twice.

    builders = {"NumPy": partial(with_index, with_numpy.SearchIndex)}
    for name, build in [("Faiss", with_faiss), ("hnswlib", with_hnswlib)]:
        builders |= {name: build} if find_spec(name.lower()) else {}
    builders["cykernels"] = partial(with_index, ck.SearchIndex)
    return race({name: partial(recall, build) for name, build in builders.items()}, runs)


def race_encoders(model: str, texts: list[str], queries: list[str], runs: int) -> dict[str, Any]:
    exact = bert.Encoder(model)
    expected = exact.encode(texts)

    def least_cosine(encoder: Any, watch: Stopwatch) -> float:
        vectors = encoder.encode(texts)
        watch.lap("paragraphs")
        for query in queries:
            encoder.encode([query])
        watch.lap("queries")
        return float(np.vecdot(vectors, expected).min())

    variants = {"NumPy, float32": with_numpy.substituted(partial(least_cosine, exact), bert)}
    if model == bert.MODEL and find_spec("onnxruntime"):
        from with_onnxruntime import FILES, Encoder

        for dtype in FILES:
            variants[f"ONNX Runtime, {dtype}"] = partial(least_cosine, Encoder(exact, dtype))
    variants["cykernels, float32"] = partial(least_cosine, exact)
    variants["cykernels, Q8_0"] = partial(least_cosine, bert.Encoder(model, "Q8_0"))
    return race(variants, runs)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--query", default="smooth a noisy image with a gaussian blur")
    parser.add_argument("--model", default=bert.MODEL, help="a name on the hub, or a folder")
    parser.add_argument("--packages", nargs="+", choices=PACKAGES, default=PACKAGES)
    options = parser.parse_args()
    encoder, manual = bert.Encoder(options.model, "Q8_0"), read_manual(options.packages)
    vectors, queries = encoder.encode(manual.paragraphs), encoder.encode(manual.summaries)
    index, owners = ck.SearchIndex(vectors), np.array(manual.owners)

    print(f"Nearest to {options.query!r}:")
    for place in index.search(encoder.encode([options.query])[0], 3).indices:
        print(f"  {manual.names[owners[place]]}: {manual.paragraphs[place][:70]}")
    hits = (owners[index.search(queries, K).indices] == np.arange(len(queries))[:, None]).any(1)
    note = f"There are {len(queries)} queries and {len(vectors)} paragraphs. "
    note += f"The hit rate is {hits.mean():.3f}."
    report("recall", race_indexes(vectors, queries, 3 * options.runs), note, options.record)

    texts, asked = manual.paragraphs[::8], manual.summaries[::4]
    runs = race_encoders(options.model, texts, asked, options.runs)
    note = f"It encodes {len(texts)} paragraphs in batches, and {len(asked)} queries one at a time."
    report("least cosine", runs, note, options.record, "encoder")


if __name__ == "__main__":
    main()
