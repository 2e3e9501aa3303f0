"""A picture for each op family. The numbers in them come from the ops themselves."""

import numpy as np
from matplotlib.patches import Rectangle

import cykernels as ck

from .drawing import PLAIN, TINTS, arrow, arrow_down, canvas, grid, label

TABLE = np.arange(1.0, 16).reshape(5, 3)


def _column(values: object) -> np.ndarray:
    return np.reshape(values, (-1, 1))


def embedding() -> None:
    ids, tints = [3, 1, 3, 0], _column([0, 1, 0, -1])
    with canvas(12, 6.2) as axes:
        asked = grid(axes, (0.3, 1.5), "ids", _column(ids), tints)
        table = grid(axes, (3.4, 1), "weight", TABLE, _column([-1, 1, -1, 0, -1]))
        rows = grid(
            axes, (8.5, 1.5), "result, with\npadding_idx=0", ck.embedding(ids, TABLE, 0), tints
        )
        for place, row in enumerate(ids[:3]):
            arrow(axes, asked.east(place), table.west(row))
            arrow(axes, table.east(row), rows.west(place))


def bags() -> None:
    ids, offsets, bag_of = [0, 4, 1, 2, 4], [0, 2, 2], [0, 0, 2, 2, 2]
    with canvas(12, 6.7) as axes:
        asked = grid(axes, (0.3, 1.5), "ids", _column(ids), _column(bag_of))
        rows = grid(axes, (3, 1.5), "their rows,\nnever stored", TABLE[ids], _column(bag_of))
        sums = ck.embedding_bag(ids, TABLE, offsets, mode="sum")
        pooled = grid(axes, (8.4, 2.5), f"sums, with\n{offsets=}", sums, _column([0, -1, 2]))
        for place, bag in enumerate(bag_of):
            arrow(axes, asked.east(place), rows.west(place))
            arrow(axes, rows.east(place), pooled.west(bag))


def quantized() -> None:
    row = np.array([[-1.0, 0.2, 0.5, 2.0]])
    with canvas(12, 8.2) as axes:
        grid(axes, (0, 1), "a row of the table", row, 0)
        for top, bits in [(3.3, 8), (6.3, 4)]:
            data = ck.quantize(row, bits).data
            each = data.size // 3
            tints = np.repeat([0, 1, 2], each)
            grid(
                axes,
                (0, top),
                f"its bytes at {bits} bits",
                [[f"{byte:02x}" for byte in data[0]]],
                tints,
            )
            for place, part in enumerate(["codes", "scale", "bias"]):
                label(axes, (each * (place + 0.5), top + 1.4), part)


def picking() -> None:
    x = np.array([[4, 9, 1, 7, 2], [8, 3, 8, 0, 5], [1, 2, 6, 3, 9]])
    values, indices = ck.top_k(x, 2)
    tints = np.full(x.shape, -1)
    np.put_along_axis(tints, indices, [[0, 1]], 1)
    with canvas(11, 8.5) as axes:
        source = grid(axes, (0.5, 1), "x", x, tints)
        places = grid(axes, (8.5, 1), "indices", indices, [0, 1])
        picked = grid(axes, (8.5, 5.3), "", values, [0, 1])
        arrow(axes, source.east(1), places.west(1), "top_k")
        arrow_down(axes, places, picked, "index_sample", "values")


def expand() -> None:
    x, tints = _column([1, 2, 3]), _column([0, 1, 2])
    wide = ck.expand(x, (3, 4))
    with canvas(12, 4.2) as axes:
        small = grid(axes, (0.2, 1), "(3, 1)", x, tints)
        large = grid(axes, (3.4, 1), "(3, 4)", wide, tints)
        summed = grid(axes, (10.8, 1), "(3, 1)", ck.expand_grad(wide, x.shape), tints)
        arrow(axes, small.east(1), large.west(1), "expand")
        arrow(axes, large.east(1), summed.west(1), "expand_grad")


def softmax() -> None:
    x = np.array([[2.0, 2, 6, 1], [0, 2, 4, 9], [4, 4, 4, 4]])
    seen = np.tri(3, 4, 1, dtype=bool)
    tints = np.where(seen, 0, -1)
    with canvas(12, 8.5) as axes:
        logits = grid(axes, (0, 1), "x", x, 0)
        masked = grid(axes, (7.2, 1), "z", np.where(seen, x / 2, -np.inf), tints, 1.2)
        shares = grid(axes, (7.2, 5.3), "", ck.softmax(x, scale=0.5, causal=True), tints, 1.2)
        arrow(axes, logits.east(1), masked.west(1), "scale=0.5\ncausal=True")
        arrow_down(axes, masked, shares, "exp / sum", "result")


def attention() -> None:
    tokens, values, sequence = np.ones((5, 1)), _column([2.0, 6, 3, 9, 0]), _column([0, 0, 1, 1, 1])
    options = {"offsets": [0, 2], "causal": True}
    weights = ck.attention(tokens, tokens, np.eye(5), **options)
    with canvas(12, 7) as axes:
        title = "weights, never stored, with\noffsets=[0, 2], causal=True"
        grid(axes, (0.2, 1.7), title, weights, np.where(weights > 0, sequence, -1), 1.25)
        label(axes, (7.1, 4.2), "@")
        given = grid(axes, (7.75, 1.7), "value", values, sequence)
        mixed = ck.attention(tokens, tokens, values, **options)
        result = grid(axes, (10.5, 1.7), "result", mixed, sequence)
        arrow(axes, given.east(2), result.west(2))


def cross_entropy() -> None:
    logits, labels = np.array([[3.0, 1, 0], [0, 0, 2], [5, 1, 1]]), [0, 1, -100]
    tints = np.where(np.arange(3) == _column(labels), 1, -1)
    losses = _column(ck.cross_entropy(logits, labels, reduction="none"))
    with canvas(12, 8.5) as axes:
        grid(axes, (0.1, 1), "labels", _column(labels), _column([1, 1, -1]), 1.3)
        given = grid(axes, (1.8, 1), "logits", logits, tints)
        logs = grid(axes, (7.9, 1), "never stored", ck.log_softmax(logits), tints, 1.35)
        loss = grid(axes, (9.25, 5.3), "", losses, _column([1, 1, -1]), 1.35)
        arrow(axes, given.east(1), logs.west(1), "log_softmax")
        arrow_down(axes, logs, loss, "pick, negate", "loss")


def gradients() -> None:
    ids, grad, tints = [3, 1, 3], TABLE[:3], _column([0, 1, 0])
    with canvas(12, 6.2) as axes:
        grid(axes, (0.3, 2), "ids", _column(ids), tints)
        given = grid(axes, (2, 2), "grad", grad, tints)
        dense = ck.embedding_grad(grad, ids, 5)
        table = grid(axes, (8.4, 1), "embedding_grad", dense, _column([-1, 1, -1, 0, -1]))
        for place, row in enumerate(ids):
            arrow(axes, given.east(place), table.west(row))


def layers() -> None:
    boxes = [
        (0.3, 0.3, 11.4, TINTS[0], "_ops (Python)\nsignature and docstring"),
        (0.3, 3, 11.4, TINTS[1], "_kernels (Cython)\nchecks, plan, memoryviews, prange"),
        (0.3, 5.7, 5.5, PLAIN, "_inputs\narrays, ids, tables"),
        (6.2, 5.7, 5.5, PLAIN, "_scoring, _updates, _shared\nwhat kernels share"),
        (0.3, 8.4, 5.5, TINTS[2], "_runtime\nthreads, memory, target"),
        (6.2, 8.4, 5.5, TINTS[3], "_simd (C)\none thread, one tile"),
    ]
    with canvas(12, 10.4) as axes:
        for left, top, width, color, text in boxes:
            axes.add_patch(Rectangle((left, top), width, 1.7, fc=color))
            label(axes, (left + width / 2, top + 0.85), text)
        for x, y in [(6, 2), (3.05, 4.7), (8.95, 4.7), (3.05, 7.4), (8.95, 7.4)]:
            arrow(axes, (x, y), (x, y + 1))
