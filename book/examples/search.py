"""Semantic search in SciPy's docstrings, with the word table of all-MiniLM-L6-v2.

A text's vector is the mean of its tokens' rows. To score the search, each function's summary
line is a query, which is a hit if one of the ten nearest paragraphs belongs to that function.
"""

from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from manual import read_manual
from numpy.typing import NDArray
from safetensors import safe_open
from scipy import sparse
from timing import Stopwatch, make_parser, race, report
from tokenizing import load_tokenizer

import cykernels as ck

Array = NDArray[Any]
MODEL, TABLE = "sentence-transformers/all-MiniLM-L6-v2", "embeddings.word_embeddings.weight"
BATCH = 256


class WithCykernels:
    def pool(self, texts: list[list[int]], table: Array) -> Array:
        return ck.embedding_bag(texts, table, mode="mean")

    def index(self, vectors: Array) -> ck.SearchIndex:
        return ck.SearchIndex(vectors)

    def nearest(self, queries: Array, index: Any, k: int) -> Array:
        return index.search(queries, k).indices


class WithNumPy:
    def pool(self, texts: list[list[int]], table: Array) -> Array:
        lengths = np.fromiter(map(len, texts), np.int64)
        ids = np.fromiter(chain.from_iterable(texts), np.int64, lengths.sum())
        shares = np.repeat(1 / lengths.clip(1).astype(np.float32), lengths)
        starts = np.append(0, lengths.cumsum())
        return sparse.csr_array((shares, ids, starts), (len(texts), len(table))) @ table

    def index(self, vectors: Array) -> Any:
        return vectors

    def nearest(self, queries: Array, index: Array, k: int) -> Array:
        scores = queries @ index.T
        best, each = np.argpartition(scores, -k)[:, -k:], np.arange(len(queries))[:, None]
        return best[each, np.argsort(-scores[each, best])]


Ops = WithCykernels | WithNumPy


def search(
    ops: Ops, files: dict[str, str], texts: list[str], asked: list[str], watch: Stopwatch
) -> Array:
    """For each query that is `asked`, the places of the ten nearest `texts`."""
    with safe_open(files["model.safetensors"], "numpy") as model:
        table = model.get_tensor(TABLE)
    tokenizer = load_tokenizer(files["tokenizer.json"])
    encoded = tokenizer.encode_batch(texts + asked, add_special_tokens=False)
    tokens = [each.ids for each in encoded]
    watch.lap("load and tokenise")
    vectors = ops.pool(tokens, table)
    vectors /= np.sqrt(np.vecdot(vectors, vectors)).clip(1e-12)[:, None]
    index, queries = ops.index(vectors[: len(texts)]), vectors[len(texts) :]
    watch.lap("index")
    # A service answers each query as it comes, and an evaluation has them all at once.
    for size, phase in [(1, "queries one at a time"), (BATCH, f"queries {BATCH} at a time")]:
        batches = (queries[start : start + size] for start in range(0, len(queries), size))
        found = [ops.nearest(batch, index, 10) for batch in batches]
        watch.lap(phase)
    return np.concatenate(found)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--query", default="smooth a noisy image with a gaussian blur")
    options = parser.parse_args()
    files = {name: hf_hub_download(MODEL, name) for name in ("model.safetensors", "tokenizer.json")}
    manual = read_manual()
    owners = np.array(manual.owners)

    def hit_rate(ops: Ops, watch: Stopwatch) -> float:
        found = search(ops, files, manual.paragraphs, manual.summaries, watch)
        return float((owners[found] == np.arange(len(found))[:, None]).any(1).mean())

    found = search(WithCykernels(), files, manual.paragraphs, [options.query], Stopwatch())
    print(f"Nearest to {options.query!r}:")
    for place in found[0, :3]:
        print(f"  {manual.names[owners[place]]}: {manual.paragraphs[place][:70]}")
    variants = {
        "NumPy, float32": partial(hit_rate, WithNumPy()),
        "cykernels, float32": partial(hit_rate, WithCykernels()),
    }
    note = f"There are {len(manual.summaries)} queries and {len(owners)} paragraphs."
    report("hit rate", race(variants, options.runs), note, options.record)


if __name__ == "__main__":
    main()
