"""Cases whose shapes nobody chose. Every size is drawn log-uniformly."""

import math
import random
from dataclasses import replace

from .cases import Case, Shape

FEWEST, MOST = 2_000, 16_000_000  # Elements in the larger of a case's input and result.
MOST_PRODUCTS = 4e9  # Of two numbers, in a call that scores queries against a table.
CASES_PER_OP = 4
_PRODUCTS = ("linear", "search", "linear_cross_entropy", "linear_cross_entropy_and_grad")


def _size(rng: random.Random, low: float, high: float) -> int:
    return round(low * (max(high, low) / low) ** rng.random())


def _name(*shapes: Shape) -> str:
    return " ".join("x".join(map(str, shape)) for shape in shapes)


def _along_rows(rng: random.Random, op: str) -> Case:
    size = _size(rng, FEWEST, MOST)
    length = _size(rng, 2, min(size, 250_000))
    shape = max(1, size // length), length
    if op == "top_k":
        k = _size(rng, 1, min(length, 2000))
        return Case(op, f"{k} of {_name(shape)}", shape, k=k)
    if op.startswith("index_sample"):
        picks = shape[0], _size(rng, 1, length)
        return Case(op, f"{picks[1]} of {_name(shape)}", shape, picks)
    return Case(op, _name(shape), shape)


def _in_table(rng: random.Random, op: str, variant: str = "") -> Case:
    width = _size(rng, 8 if variant else 1, 2048)
    table = _size(rng, 200, 4 * MOST / width), width
    n_ids = _size(rng, max(8, FEWEST / width), min(1e6, MOST / width))
    bag_size = _size(rng, 2, min(n_ids, 300)) if op == "embedding_bag" else 1
    ids, spread = (n_ids // bag_size, bag_size), rng.choice(["uniform", "zipf"])
    label = f"{variant} {_name(ids)} {spread} of {_name(table)}".strip()
    return Case(op, label, table, ids, variant=variant, spread=spread)


def _stretched(rng: random.Random, op: str) -> Case:
    logs = [rng.uniform(1, 6) for _ in range(rng.randint(2, 6))]
    scale = math.log(_size(rng, FEWEST, MOST)) / sum(logs)
    target = tuple(max(2, round(math.exp(scale * log))) for log in logs)
    kept = rng.sample(range(len(target)), rng.randint(1, len(target) - 1))
    shape = tuple(size if axis in kept else 1 for axis, size in enumerate(target))
    return Case(op, _name(shape, target), shape, target=target)


def _against_table(rng: random.Random, op: str) -> Case:
    width = _size(rng, 8, 1024)
    table = _size(rng, 20, MOST / width), width
    most = min(MOST / max(table), MOST_PRODUCTS / math.prod(table))
    queries, k = _size(rng, 1, most), _size(rng, 1, min(table[0], 100))
    label = f"{k} for {queries} in" if op == "search" else f"{queries} by"
    return Case(op, f"{label} {_name(table)}", table, (queries,), k=k)


def _step(rng: random.Random, op: str) -> Case:
    case = _in_table(rng, op)
    return replace(case, ids=case.ids[:1])


def random_cases(seed: int) -> list[Case]:
    rng, cases = random.Random(seed), []
    for _ in range(CASES_PER_OP):
        for op in ("softmax", "log_softmax", "logsumexp", "cross_entropy", "softmax_grad", "top_k"):
            cases.append(_along_rows(rng, op))
        cases += [_along_rows(rng, op) for op in ("index_sample", "index_sample_grad")]
        cases += [_in_table(rng, op) for op in ("embedding", "embedding_bag", "embedding_grad")]
        cases += [_in_table(rng, "embedding_bag", "int8")]
        cases += [_stretched(rng, op) for op in ("expand", "expand_grad")]
    for _ in range(CASES_PER_OP):
        cases += [_against_table(rng, op) for op in _PRODUCTS]
        cases += [_along_rows(rng, "sample"), _step(rng, "Adam")]
    cases = [replace(case, label=f"random {case.label}", group="random") for case in cases]
    return sorted(cases, key=lambda case: case.spelling)
