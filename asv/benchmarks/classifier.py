"""An epoch of SGD on a bag-of-embeddings classifier, in cykernels and in its rivals.

A document is the mean of its words' rows, and a linear layer turns that into logits.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from .inputs import Array, noise, zipf

ROWS, WIDTH, CLASSES, BATCH, BATCHES = 1_000_000, 64, 10, 256, 200
TABLE_RATE, HEAD_RATE = 300.0, 1.0
Batch = tuple[Array, Array, Array]  # Ids, the offsets around each document, and labels.
Step = Callable[[Array, Array, Array], float]


@cache
def corpus() -> list[Batch]:
    """Documents of 10 to 70 words, of which a tenth are keywords of the document's class."""
    rng = np.random.default_rng(0)
    row_of_rank = rng.permutation(ROWS)
    batches = []
    for _ in range(BATCHES):
        labels, lengths = rng.integers(0, CLASSES, BATCH), rng.integers(10, 71, BATCH)
        ranks = zipf(rng, ROWS, (lengths.sum(),))
        keywords = 100 * np.repeat(labels + 1, lengths) + ranks % 100
        ranks = np.where(rng.random(ranks.size) < 0.1, keywords, ranks)
        batches.append((row_of_rank[ranks], np.append(0, lengths.cumsum()), labels))
    return batches


def with_cykernels(table: Array, head: Array) -> Step:
    import cykernels as ck

    def step(ids: Array, offsets: Array, labels: Array) -> float:
        hidden = ck.embedding_bag(ids, table, offsets[:-1])
        loss, slope = ck.cross_entropy_and_grad(hidden @ head, labels)
        ck.embedding_bag_update(table, slope @ head.T, ids, offsets[:-1], scale=-TABLE_RATE)
        head[...] -= HEAD_RATE * (hidden.T @ slope)
        return float(loss)

    return step


def with_numpy(table: Array, head: Array) -> Step:
    from scipy import sparse, special

    def step(ids: Array, offsets: Array, labels: Array) -> float:
        # Sparse products over the batch's distinct rows, as np.add.at is several times slower.
        rows, columns = np.unique(ids, return_inverse=True)
        lengths = np.diff(offsets)
        shares = np.repeat(1 / lengths.astype(np.float32), lengths)
        means = sparse.csr_array((shares, columns, offsets), (BATCH, len(rows)))
        vectors = table.take(rows, 0)
        hidden = means @ vectors
        log_p = special.log_softmax(hidden @ head, -1)
        right = np.arange(BATCH), labels
        slope = np.exp(log_p)
        slope[right] -= 1
        slope /= BATCH
        vectors -= means.T @ (TABLE_RATE * slope @ head.T)
        table[rows] = vectors
        head[...] -= HEAD_RATE * (hidden.T @ slope)
        return -float(log_p[right].mean())

    return step


def with_torch(table: Array, head: Array) -> Step:
    import torch
    from torch.nn import functional

    words, linear = (torch.from_numpy(each).requires_grad_() for each in (table, head))
    optimizer = torch.optim.SGD(
        [{"params": [words], "lr": TABLE_RATE}, {"params": [linear], "lr": HEAD_RATE}]
    )

    def step(*batch: Any) -> float:
        ids, offsets, labels = map(torch.from_numpy, batch)
        hidden = functional.embedding_bag(ids, words, offsets[:-1], mode="mean", sparse=True)
        loss = functional.cross_entropy(hidden @ linear, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


TRAINERS = {"cykernels": with_cykernels, "numpy": with_numpy, "torch": with_torch}


def fresh_epoch(library: str) -> Callable[[], float]:
    """Set up an untrained model. The function returned trains it, and gives the mean loss."""
    rng = np.random.default_rng(1)
    step = TRAINERS[library](noise(rng, (ROWS, WIDTH), 0.01), noise(rng, (WIDTH, CLASSES), 0.1))
    batches = corpus()
    return lambda: sum(step(*batch) for batch in batches) / len(batches)
