"""embedding_grad, embedding_bag_grad and the two in-place updates."""

import signal

import numpy as np
import pytest
from arrays import FLOATS, WIDTHS, WRITABLE_LAYOUTS, Tensor, noise, normal, read_only
from harness import check, raises
from numpy.testing import assert_array_equal

from cykernels import (
    embedding_bag_grad,
    embedding_bag_update,
    embedding_grad,
    embedding_update,
    quantize,
)

every_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)
both_grads = pytest.mark.parametrize("op", [embedding_grad, embedding_bag_grad])
both_updates = pytest.mark.parametrize("op", [embedding_update, embedding_bag_update])

DISTRIBUTIONS = {
    "uniform": lambda rng, n, rows: rng.integers(0, rows, n),
    "zipf": lambda rng, n, rows: rng.zipf(1.3, n) % rows,
    "equal": lambda rng, n, rows: np.full(n, rows - 1),
    "falling": lambda rng, n, rows: np.arange(n)[::-1] * rows // n,
}


def one_id_a_row(op, ids):
    """Shape the ids so that a bag op does what the plain op does."""
    return np.reshape(ids, (-1, 1) if "bag" in op.__name__ else -1)


def check_every_form(rng, ids, rows, width, dtype):
    grad, table = normal(rng, (len(ids), width), dtype), normal(rng, (rows, width), dtype)
    offsets = np.sort([0, *rng.integers(0, len(ids) + 1, 4)])
    bags = {"offsets": offsets, "per_sample_weights": normal(rng, len(ids)), "padding_idx": 1}
    bag_grad = normal(rng, (5, width), dtype)
    for sparse in (False, True):
        check(embedding_grad, grad, ids, rows, 1, sparse=sparse)
        check(embedding_bag_grad, bag_grad, ids, rows, sparse=sparse, **bags)
    check(embedding_update, table, grad, ids, 1, scale=-0.1)
    check(embedding_bag_update, table, bag_grad, ids, scale=-0.1, mode="sqrt", **bags)


@every_float
def test_every_width(rng, dtype):
    for width in WIDTHS[:: 1 if dtype == np.float32 else 4]:
        check_every_form(rng, rng.integers(0, 9, 20), 9, width, dtype)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize(("count", "rows"), [(1, 2), (70, 300), (5000, 40), (5000, 70_000)])
def test_every_distribution_of_ids(rng, distribution, count, rows):
    check_every_form(rng, DISTRIBUTIONS[distribution](rng, count, rows), rows, 3, np.float32)


@pytest.mark.parametrize("row", [(), (1, 1), (2, 3), (4, 1, 5), (2, 0)])
@pytest.mark.parametrize("layout", [np.copy, *WRITABLE_LAYOUTS])
def test_table_of_any_rank(rng, row, layout):
    for shape in [(), (3,), (4, 50)]:
        ids = rng.integers(0, 9, shape)
        grad, table = layout(normal(rng, shape + row)), layout(normal(rng, (9, *row)))
        assert check(embedding_grad, grad, ids, 9, 1).shape == table.shape
        check(embedding_grad, grad, ids, 9, sparse=True)
        check(embedding_grad, grad, ids, 9, out=layout(table.copy()).view(np.float32))
        check(embedding_update, table, grad, ids, 1, scale=-0.1)


def test_rows_of_the_gradient_have_the_shape_that_the_op_needs():
    with raises(ValueError, "embedding_update", "grad has shape (3, 2)", "(2, 3)"):
        embedding_update(np.ones((4, 2, 3)), np.ones((1, 3, 2)), [0], scale=1)
    for shape in [(2,), (2, 1, 1)]:
        with raises(ValueError, "embedding_bag_grad", "grad", "(2, D)"):
            embedding_bag_grad(np.ones(shape), [[0], [1]], 4)


@both_grads
def test_repeated_ids_add_up_and_padding_gets_nothing(op):
    grad, ids = [[1.0], [2.0], [4.0], [np.nan]], one_id_a_row(op, [2, 0, 2, 3])
    assert_array_equal(check(op, grad, ids, 4, padding_idx=-1), [[2], [0], [5], [0]])
    rows, values = check(op, grad, ids, 4, padding_idx=-1, sparse=True)
    assert (rows.tolist(), values.tolist()) == ([0, 2], [[2], [5]])


@both_grads
def test_sparse_rows_are_sorted_in_a_table_of_any_size(op, rng, setting):
    ids = rng.integers(0, 2 ** rng.integers(1, 50, 2000))
    rows, values = op(np.ones((2000, 2)), one_id_a_row(op, ids), 2**50, sparse=True)
    assert_array_equal([rows, values[:, 1]], np.unique(ids, return_counts=True))


@both_grads
def test_no_ids(op):
    grad, ids = np.ones((0, 3)), one_id_a_row(op, np.zeros(0, int))
    assert not check(op, grad, ids, 4).any()
    assert check(op, grad, ids, 0).shape == (0, 3)
    assert check(op, grad, ids, 4, sparse=True)[1].shape == (0, 3)


@both_grads
@pytest.mark.parametrize(
    ("word", "changes"),
    [
        ("grad", {"grad": np.ones((3, 2))}),
        ("grad", {"grad": np.ones(())}),
        ("num_rows", {"num_rows": -1}),
        ("padding_idx", {"padding_idx": 4}),
        ("sparse", {"sparse": True, "out": np.ones((4, 2))}),
    ],
)
def test_bad_grad_arguments(op, word, changes):
    arguments = {"grad": np.ones((2, 2)), "ids": one_id_a_row(op, [0, 1]), "num_rows": 4}
    with raises(ValueError, op.__name__, word):
        op(**arguments | changes)


def test_max_has_no_gradient():
    with raises(ValueError, "embedding_bag_grad", "max"):
        embedding_bag_grad(np.ones((1, 2)), [[0]], 4, mode="max")
    with raises(ValueError, "embedding_bag_update", "max"):
        embedding_bag_update(np.ones((4, 2)), np.ones((1, 2)), [[0]], mode="max", scale=1)


@both_updates
@every_float
def test_update_leaves_the_bits_of_other_rows(op, rng, setting, dtype):
    table = noise(rng, (6, 37), dtype)
    table[2] = 1
    want = table.copy()
    want[2] = -5
    op(table, np.ones((4, 37), dtype), one_id_a_row(op, [2, 2, 5, 2]), padding_idx=5, scale=-2)
    assert table.tobytes() == want.tobytes()


@both_updates
@every_float
@pytest.mark.parametrize("grad_type", [*FLOATS, np.dtype("i4")], ids=str)
def test_update_with_any_grad_dtype(op, rng, dtype, grad_type):
    table, grad = normal(rng, (5, 21), dtype), normal(rng, (30, 21), grad_type, 3)
    check(op, table, grad, one_id_a_row(op, rng.integers(0, 5, 30)), scale=0.3)


@both_updates
def test_update_whose_grad_is_part_of_the_table(op, rng):
    table = normal(rng, (40, 19))
    check(op, table, table[:30], one_id_a_row(op, np.arange(1, 31)), scale=1)


@both_updates
@pytest.mark.parametrize(
    ("error", "word", "changes"),
    [
        (ValueError, "weight", {"weight": read_only(np.ones((4, 2)))}),
        (ValueError, "weight", {"weight": np.ones(())}),
        (TypeError, "weight", {"weight": np.ones((4, 2), int)}),
        (TypeError, "weight", {"weight": [[1.0, 1.0]] * 4}),
        (TypeError, "uanti", {"weight": quantize(np.ones((4, 2)))}),
        (ValueError, "grad", {"grad": np.ones((2, 3))}),
        (ValueError, "scale", {"scale": np.nan}),
        (ValueError, "scale", {"scale": np.inf}),
        (TypeError, "scale", {"scale": None}),
    ],
)
def test_bad_update_arguments(op, error, word, changes):
    table = np.ones((4, 2))
    arguments = {"weight": table, "grad": np.ones((2, 2)), "ids": one_id_a_row(op, [0, 1])}
    with raises(error, op.__name__, word):
        op(**{"scale": 1, **arguments, **changes})
    assert (table == 1).all()


@both_updates
@pytest.mark.parametrize(
    ("strides", "overlaps"),
    [((0, 8), True), ((16, 0), True), ((8, 8), True), ((16, 32), True), ((16, 24), False)],
)
def test_update_refuses_a_table_whose_elements_overlap(op, strides, overlaps):
    memory = np.zeros(20)
    table = np.lib.stride_tricks.as_strided(memory, (3, 2), strides)
    arguments = table, np.ones((3, 2)), one_id_a_row(op, [0, 1, 2])
    if overlaps:
        with raises(ValueError, op.__name__, "weight", "share memory"):
            op(*arguments, scale=1)
    else:
        op(*arguments, scale=1)
    assert memory.sum() == (0 if overlaps else 6)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@both_updates
@pytest.mark.parametrize("width", [1, 64])
def test_an_interrupted_update_is_all_or_nothing(op, width):
    table, grad = np.zeros((20_000, width), np.float32), np.ones((20_000, width), np.float32)
    ids = one_id_a_row(op, np.arange(20_000))
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        # The delay grows until whole updates fit in it, because their time depends on the machine.
        for delay in np.geomspace(1e-5, 10, 150):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, delay)
                while True:
                    op(table, grad, ids, scale=1)
            assert table.min() == table.max()
            if table[0, 0] >= 30:
                break
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert table.any()


@both_updates
def test_a_tensor_that_exports_a_copy_is_refused(op):
    class Copying(Tensor):
        def __dlpack__(self, **options):
            return np.zeros((2, 1)).__dlpack__(**options)

    # Older NumPy imports every tensor as read-only.
    with raises((TypeError, ValueError), op.__name__, "weight", "copy"):
        op(Copying(np.zeros((2, 1))), [[1.0]], one_id_a_row(op, np.array([1])), scale=1)
