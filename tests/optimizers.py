"""Compare an optimiser's step with the reference, from the state that it had before the step."""

import math
from functools import partial

import numpy as np
from harness import assert_same_bits
from oracle import FLOAT32, FLOAT64, Want, _limits, _native, _plain, _size, assert_matches, expect

from cykernels import optim, reference

KINDS = {
    "SGD": partial(optim.SGD, lr=0.1),
    "Adagrad": optim.Adagrad,
    "rowwise": partial(optim.Adagrad, rowwise=True),
    "Adam": optim.Adam,
}
STATE = ("sum", "exp_avg", "exp_avg_sq")


def draw_optimizer(weight, source):
    kind = source.choice(list(KINDS))
    choices = {"lr": [0.01, 1.5, 0], "weight_decay": [0, 0, 0.1], "seed": [0, 2**64 - 1]}
    if kind != "SGD":
        choices["eps"] = [1e-8, 0.1]
    if kind == "Adam":
        choices["betas"] = [(0.9, 0.999), (0, 0.5)]
    elif kind != "SGD":
        choices["initial_accumulator_value"] = [0, 0.1]
    return KINDS[kind](weight, **{key: source.choice(each) for key, each in choices.items()})


def flat_rows(array):
    return array.astype(np.float64).reshape(len(array), math.prod(array.shape[1:]))


def rule_of(optimizer, saved):
    options = {key: saved[key] for key in ("lr", "weight_decay", "eps", "betas") if key in saved}
    if "betas" in options:
        options["t"] = int(saved["step_count"]) + 1
    return partial(getattr(reference, f"{type(optimizer).__name__.lower()}_step"), **options)


@np.errstate(all="ignore")
def expected_rows(rule, w, state, g, g_error, working):
    """Return the new rows of the table and of the state, each with its error bound."""
    eps, tiny, _ = _limits(working)
    exact = rule(w, g, *state)
    # Signs may cancel in Adam's mean, so its rounding is bounded with all of them positive.
    sizes = rule(0 * _size(w), abs(g), *map(abs, state))
    bounds = [(8 + w.shape[1] ** 0.5) * eps * _size(size) + tiny for size in sizes]
    bounds[0] += 2 * eps * _size(w)
    for sign in (1, -1, np.sign(g), -np.sign(g)):
        for bound, a, b in zip(bounds, rule(w, g + sign * g_error, *state), exact, strict=True):
            bound += _size(a - b)
    return zip(exact, bounds, strict=True)


def check_step(optimizer, method, grad, ids=None, *args, **options):
    """Take a step. The rows that occur must follow the rule, and no other may change."""
    table, saved = optimizer.weight, optimizer.state_dict()
    before = [table.copy(), *(saved[key] for key in STATE if key in saved)]
    working = FLOAT64 if table.itemsize == 8 else FLOAT32
    with np.errstate(all="ignore"):
        rounded = np.asarray(_plain(grad)).astype(working)
    name = "embedding_grad" if method == "step" else "embedding_bag_grad"
    all_ids = np.arange(len(table)) if ids is None else ids
    rows, g = expect(name, rounded, all_ids, len(table), *args, **options, sparse=True)

    assert getattr(optimizer, method)(grad, ids, *args, **options) is None
    after = optimizer.state_dict()
    assert optimizer.step_count == after["step_count"] == saved["step_count"] + 1
    after = [table, *(after[key] for key in STATE if key in after)]
    for old, new in zip(before, after, strict=True):
        assert_same_bits(np.delete(new, rows.values, 0), np.delete(old, rows.values, 0))
    if not table.size:
        return
    w, *state = (flat_rows(each[rows.values]) for each in before)
    rule, g_error, g = rule_of(optimizer, saved), flat_rows(g.tolerance), flat_rows(g.values)
    if not (state or saved["lr"]):
        g, g_error = np.zeros_like(g), 0
    elif state:
        limit = 2.0 ** (np.finfo(working).maxexp // 2 - 1)
        g, g_error = g.clip(-limit, limit), np.where(np.isinf(g), 0, g_error)
    wants = expected_rows(rule, w, state, g, g_error, working)
    for new, (values, bound) in zip(after, wants, strict=True):
        dtype = _native(new)
        assert new is table or dtype == working
        if dtype.itemsize == 2:  # Either neighbour may be chosen.
            bound += _limits(dtype).eps * np.maximum(_size(values) + bound, _limits(dtype).tiny)
        got = new[rows.values].astype(dtype).reshape(values.shape)
        assert_matches(got, Want(values, dtype, bound))
