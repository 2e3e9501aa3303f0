"""The output head in NumPy and in PyTorch: products, searches, the fused loss and sampling."""

from typing import Any

import numpy as np

from benchmarks.calls import SEARCHES, THRESHOLD, TOP_P, Function, for_each_format
from benchmarks.cases import Case
from benchmarks.inputs import Array

SCORES_AT_ONCE = 1 << 24  # So that a search of many queries does not build all their scores.


def unit(vectors: Any) -> Any:
    return vectors / (vectors * vectors).sum(1)[:, None] ** 0.5


def _searches(case: Case, module: Any, largest: Function) -> dict[str, Function]:
    """For NumPy or PyTorch, given its way to find the k `largest` of each row."""
    batch = max(SCORES_AT_ONCE // case.shape[0], 256)

    def batches(x: Any) -> list[Any]:
        return [x[start : start + batch] for start in range(0, len(x), batch)]

    def search(x: Any, table: Any, mask: Any = None) -> Any:
        x = unit(x) if case.variant == "cosine" else x
        table = table if mask is None else table[mask]
        if case.variant != "euclidean":
            return module.concatenate([largest(each @ table.T, case.k)[0] for each in batches(x)])
        doubled, squares = 2 * table.T, (table * table).sum(1)
        best = [largest(each @ doubled - squares, case.k)[0] for each in batches(x)]
        return ((x * x).sum(1)[:, None] - module.concatenate(best)) ** 0.5

    def range_search(x: Any, table: Any) -> Any:
        scores = x @ table.T
        queries, rows = module.where(scores >= THRESHOLD)
        scores[queries, rows]  # The values are part of the answer.
        return module.bincount(queries, minlength=len(x))

    return {**dict.fromkeys(SEARCHES, search), "range_search": range_search}


def _largest(scores: Array, k: int) -> tuple[Array, Array]:
    if k == 1:
        places = scores.argmax(1, keepdims=True)
    elif k < scores.shape[1]:
        places = np.argpartition(scores, -k)[:, -k:]
        places = np.take_along_axis(places, np.argsort(-np.take_along_axis(scores, places, 1)), 1)
    else:
        places = np.argsort(-scores)
    return np.take_along_axis(scores, places, 1), places


def _exponentiate(logits: Array, labels: Array) -> tuple[Array, Array]:
    """The mean loss and each row's sum of exponentials, which replace the logits."""
    logits -= logits.max(1, keepdims=True)
    right = logits[np.arange(len(labels)), labels]
    sums = np.exp(logits, out=logits).sum(1)
    return np.mean(np.log(sums) - right), sums


def loss_and_slope(logits: Array, labels: Array) -> tuple[Array, Array]:
    """The mean loss and its gradient, which replaces the logits."""
    loss, sums = _exponentiate(logits, labels)
    logits *= 1 / (len(labels) * sums[:, None])
    logits[np.arange(len(labels)), labels] -= 1 / len(labels)
    return loss, logits


def with_numpy(case: Case) -> dict[str, Function]:
    rng = np.random.default_rng(0)

    def gradients(x: Array, table: Array, labels: Array) -> Array:
        _, slope = loss_and_slope(x @ table.T, labels)
        slope @ table  # The gradient of x is part of the work.
        return slope.T @ x

    def draw(logits: Array, share: float = 1.0) -> Array:
        """From the first `share` of the probability."""
        running = np.exp(logits - logits.max(1, keepdims=True)).cumsum(1)
        targets = share * running[:, -1:] * rng.random((len(logits), 1), np.float32)
        return (running >= targets).argmax(1)

    def draw_top_p(logits: Array) -> Array:
        ranked, ids = _largest(logits, case.k or logits.shape[1])
        return ids[np.arange(len(ids)), draw(ranked, TOP_P)]

    return {
        **_searches(case, np, _largest),
        **for_each_format("linear", lambda x, table: x @ table.T),
        "linear ids": lambda x, table, ids: table.take(ids, 0) @ x[:, :, None],
        "linear_cross_entropy": lambda x, table, labels: _exponentiate(x @ table.T, labels)[0],
        "linear_cross_entropy_and_grad": gradients,
        "sample": draw,
        "sample top-p": draw_top_p,
    }


def with_torch(torch: Any, case: Case) -> dict[str, Function]:
    functional = torch.nn.functional

    def largest(scores: Any, k: int) -> Any:
        return scores.max(1, keepdim=True) if k == 1 else scores.topk(k)

    def loss(x: Any, table: Any, labels: Any) -> Any:
        return functional.cross_entropy(functional.linear(x, table), labels)

    def gradients(x: Any, table: Any, labels: Any) -> Any:
        leaves = [each.detach().requires_grad_() for each in (x, table)]
        return torch.autograd.grad(loss(*leaves, labels), leaves)[1]

    def draw_top_p(logits: Any) -> Any:
        ranked, ids = logits.topk(case.k) if case.k else logits.sort(descending=True)
        p = ranked.softmax(1)
        return ids.gather(1, p.masked_fill(p.cumsum(1) - p >= TOP_P, 0).multinomial(1))

    return {
        **_searches(case, torch, largest),
        "linear": lambda x, table: functional.linear(x.to(table.dtype), table),
        "linear ids": lambda x, table, ids: functional.embedding(ids, table) @ x[:, :, None],
        "linear_cross_entropy": loss,
        "linear_cross_entropy_and_grad": gradients,
        "sample": lambda logits: logits.softmax(1).multinomial(1),
        "sample top-p": draw_top_p,
    }
