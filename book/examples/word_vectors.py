"""Word vectors from SciPy's docstrings, by skip-gram with negative sampling and Adam.

Each example is a word, one word that stands near it in the text, and five words drawn at random.
The model learns to tell the first of those six from the others.
"""

from timing import Stopwatch, make_parser, race, report  # isort: skip (before NumPy)

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from manual import read_manual
from ml_dtypes import bfloat16
from numpy.typing import NDArray
from scipy import sparse

import cykernels as ck

Array = NDArray[Any]
Step = Callable[[Array, Array], float]
WIDTH, WINDOW, NEGATIVES, BATCH, MIN_COUNT, LR = 100, 5, 5, 2048, 3, 0.01


def logistic_loss(scores: Array) -> tuple[float, Array]:
    """The loss of calling only the first column a near word, and its gradient."""
    scores[:, 0] *= -1
    right = 1 / (1 + np.exp(scores))
    slopes = 1 - right
    slopes[:, 0] *= -1
    return -float(np.log(right).sum()), slopes


def with_cykernels(words: Array, contexts: Array) -> Step:
    word_optimizer, context_optimizer = ck.optim.Adam(words, LR), ck.optim.Adam(contexts, LR)

    def step(centres: Array, targets: Array) -> float:
        x = ck.embedding(centres, words, dtype=np.float32)
        loss, slopes = logistic_loss(ck.linear(x, contexts, ids=targets))
        weighted = {"mode": "sum", "per_sample_weights": slopes}
        x_grad = ck.embedding_bag(targets, contexts, dtype=np.float32, **weighted)
        context_optimizer.bag_step(x, targets, **weighted)
        word_optimizer.step(x_grad, centres)
        return loss

    return step


class NumPyAdam:
    def __init__(self, table: Array) -> None:
        self.table, self.count = table, 0
        self.means, self.squares = np.zeros_like(table), np.zeros_like(table)

    def step(self, x: Array, ids: Array, factors: Array) -> None:
        """The gradient of row ids[i, j] is factors[i, j] * x[i]."""
        # Counting is faster than np.unique here, and a sparse product than np.add.at.
        occurs = np.bincount(ids.ravel(), minlength=len(self.table)) > 0
        rows, places = np.flatnonzero(occurs), (occurs.cumsum() - 1)[ids.ravel()]
        starts = np.arange(0, ids.size + 1, ids.shape[1])
        grad = sparse.csc_array((factors.ravel(), places, starts), (len(rows), len(x))) @ x
        self.count += 1
        means, squares = self.means.take(rows, 0), self.squares.take(rows, 0)
        means *= 0.9
        means += 0.1 * grad
        squares *= 0.999
        squares += 0.001 * grad * grad
        self.means[rows], self.squares[rows] = means, squares
        root = (1 - 0.999**self.count) ** 0.5
        means *= LR * root / (1 - 0.9**self.count)
        means /= np.sqrt(squares, out=squares) + 1e-8 * root
        self.table[rows] = self.table.take(rows, 0) - means


def with_numpy(words: Array, contexts: Array) -> Step:
    word_optimizer, context_optimizer = NumPyAdam(words), NumPyAdam(contexts)

    def step(centres: Array, targets: Array) -> float:
        x, rows = words.take(centres, 0), contexts.take(targets, 0)
        loss, slopes = logistic_loss((rows @ x[:, :, None])[:, :, 0])
        x_grad = (slopes[:, None] @ rows)[:, 0]
        context_optimizer.step(x, targets, slopes)
        word_optimizer.step(x_grad, centres[:, None], np.ones(len(x), np.float32))
        return loss

    return step


def with_torch(words: Array, contexts: Array) -> Step:
    import torch
    from torch.nn.functional import embedding, logsigmoid

    tables = [torch.from_numpy(each).requires_grad_() for each in (words, contexts)]
    optimizer, signs = torch.optim.SparseAdam(tables, LR), torch.tensor([1] + [-1.0] * NEGATIVES)

    def step(centres: Array, targets: Array) -> float:
        x = embedding(torch.from_numpy(centres), tables[0], sparse=True)
        rows = embedding(torch.from_numpy(targets), tables[1], sparse=True)
        loss = -logsigmoid(signs * (rows * x[:, None]).sum(2)).sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def read_words() -> tuple[list[str], Array]:
    """The vocabulary, and the text as its ids."""
    text = re.findall(r"[a-z]{2,}", " ".join(read_manual().paragraphs).lower())
    vocabulary = [word for word, count in Counter(text).most_common() if count >= MIN_COUNT]
    id_of = {word: number for number, word in enumerate(vocabulary)}
    return vocabulary, np.array([id_of[word] for word in text if word in id_of])


def draw_epoch(text: Array, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    """Batches of centres and their targets. As in word2vec, frequent words are thinned out."""
    shares = np.bincount(text) / len(text)
    text = text[rng.random(len(text)) ** 2 * shares[text] < 1e-3]
    pairs = np.hstack([[text[:-gap], text[gap:]] for gap in range(1, WINDOW + 1)])
    centres, near = rng.permutation(np.hstack([pairs, pairs[::-1]]), axis=1)
    odds = shares**0.75
    noise = rng.choice(len(odds), (len(near), NEGATIVES), p=odds / odds.sum())
    cuts = range(BATCH, len(near), BATCH)
    targets = np.column_stack([near, noise])
    return list(zip(np.split(centres.copy(), cuts), np.split(targets, cuts), strict=True))


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--words", nargs="+", default=["eigenvalues", "lowpass", "median", "rows"])
    options = parser.parse_args()
    vocabulary, text = read_words()
    if unknown := set(options.words) - set(vocabulary):
        parser.error(f"the text has too few of these words: {', '.join(sorted(unknown))}")
    rng = np.random.default_rng(0)
    epochs = [draw_epoch(text, rng) for _ in range(options.epochs)]
    n_examples = sum(len(centres) for centres, _ in epochs[-1])
    start = rng.uniform(-0.05, 0.05, (2, len(vocabulary), WIDTH))

    def train(make_step: Callable[..., Step], tables: Array, watch: Stopwatch) -> float:
        """Returns the last epoch's mean loss."""
        tables[...] = start
        step = make_step(*tables)
        for number, batches in enumerate(epochs, 1):
            loss = sum(step(*batch) for batch in batches)
            watch.lap(f"epoch {number}")
        return loss / n_examples

    ours = start.astype(np.float32)
    variants = {
        "NumPy, float32": partial(train, with_numpy, ours.copy()),
        "PyTorch, float32": partial(train, with_torch, ours.copy()),
        "cykernels, float32": partial(train, with_cykernels, ours),
        "cykernels, bfloat16": partial(train, with_cykernels, ours.astype(bfloat16)),
    }
    if not find_spec("torch"):
        del variants["PyTorch, float32"]
    runs = race(variants, options.runs)

    asked = np.array([vocabulary.index(word) for word in options.words])
    found = ck.search(ours[0][asked], ours[0], 5, metric="cosine", exclude=asked[:, None]).indices
    note = f"An epoch has {n_examples} examples, of {len(vocabulary)} words. Nearest are:\n\n"
    for word, nearest in zip(options.words, found, strict=True):
        note += f"- to *{word}*: {', '.join(vocabulary[each] for each in nearest)}\n"
    report("loss", runs, f"{note}\n", options.record)


if __name__ == "__main__":
    main()
