"""embedding_bag, and the ways of giving bags that its gradient and update share."""

import itertools

import numpy as np
import pytest
from arrays import FLOATS, WIDTHS, normal
from harness import check, raises
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import cykernels
from cykernels import LoDTensor, embedding_bag

TABLE = np.float32([[1, -8], [2, -4], [4, -2], [8, -1]])
BAGS = [[0, 1, 3, 3], [], [2]]
MODES = ["sum", "mean", "sqrt", "max"]


def is_odd(values):
    return [*map(is_odd, values)] if isinstance(values, list) else values % 2 == 1


def bag_op(name, ids, bags, **options):
    """Return a bag op and its arguments for a table of 4 rows of 2."""
    grad = np.arange(2.0 * bags).reshape(bags, 2)
    rest = {
        "embedding_bag": {"weight": TABLE},
        "embedding_bag_grad": {"grad": grad, "num_rows": 4},
        "embedding_bag_update": {"grad": grad, "weight": TABLE.copy(), "scale": 1},
    }
    return getattr(cykernels, name), {"ids": ids, **rest[name], **options}


@pytest.mark.parametrize(
    ("mode", "first"),
    [("sum", [19, -14]), ("mean", [4.75, -3.5]), ("sqrt", [9.5, -7]), ("max", [8, -1])],
)
def test_modes(mode, first):
    assert_allclose(check(embedding_bag, BAGS, TABLE, mode=mode), [first, [0, 0], TABLE[2]])


def test_padding_counts_for_nothing():
    assert_allclose(
        check(embedding_bag, [[0, 3, 1], [3]], TABLE, padding_idx=-1), [[1.5, -6], [0, 0]]
    )
    pooled = check(embedding_bag, [[0, 3], [3, 3]], TABLE, mode="max", padding_idx=3)
    assert_array_equal(pooled, [TABLE[0], [0, 0]])


def test_padding_hides_its_row_and_its_weight():
    table, weights = np.float32([[nan], [2]]), [[inf, 3.0]]
    assert check(embedding_bag, [[0, 1]], table, per_sample_weights=weights, padding_idx=0) == 6


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", ["?", "u1", ">i4", "i8"])
def test_masked_places_count_for_nothing_and_are_not_checked(mode, dtype):
    ids, mask = np.array([[0, -1, 3], [99, 1, 1]]), np.array([[1, 0, 1], [0, 0, 0]], dtype)
    pooled = check(embedding_bag, ids, TABLE, mode=mode, mask=mask)
    assert_array_equal(pooled, embedding_bag([[0, 3], []], TABLE, mode=mode))


def test_mask_hides_a_weight_and_works_with_padding():
    options = {"per_sample_weights": [[nan, 3.0, 5.0]], "mask": [[0, 1, 1]], "padding_idx": 2}
    assert_array_equal(check(embedding_bag, [[0, 1, 2]], TABLE, **options), [3 * TABLE[1]])


def test_weights_do_not_change_the_divisor():
    pooled = check(embedding_bag, [[0, 1]], TABLE, per_sample_weights=[[10.0, 20.0]])
    assert_allclose(pooled, [[25, -80]])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_max_lets_nan_win_and_keeps_minus_infinity(dtype):
    table = np.repeat([[nan], [1], [-inf]], 37, axis=1).astype(dtype)
    pooled = check(embedding_bag, [[0, 1], [1, 0], [1, 0, 1], [2, 2]], table, mode="max")
    assert_array_equal(pooled[:, -1].astype(float), [nan, nan, nan, -inf])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("mode", ["sum", "max"])
def test_every_width(rng, dtype, mode):
    for width in WIDTHS:
        ids = rng.integers(0, 9, 20)
        check(embedding_bag, ids, normal(rng, (9, width), dtype), [0, 1, 1, 8], mode=mode)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("mode", MODES)
def test_bags_from_empty_to_thousands(rng, dtype, mode):
    sizes = [0, 0, *range(20), 63, 64, 65, 255, 257, 1025, 0, 4097, 1, 0]
    offsets, ids = np.cumsum([0, *sizes[:-1]]), rng.integers(0, 300, sum(sizes), np.int32)
    weights = None if mode == "max" else normal(rng, len(ids), dtype)
    table = normal(rng, (300, 19), dtype)
    check(embedding_bag, ids, table, offsets, mode=mode)
    check(embedding_bag, ids, table, offsets, mode=mode, per_sample_weights=weights, padding_idx=7)


@pytest.mark.parametrize("table_type", [*FLOATS, np.dtype("i1"), np.dtype("?")], ids=str)
@pytest.mark.parametrize("dtype", [None, *FLOATS], ids=str)
def test_result_dtype(rng, table_type, dtype):
    table = normal(rng, (9, 21), table_type, 20)
    check(embedding_bag, rng.integers(0, 9, (3, 30)), table, mode="sum", dtype=dtype)


def test_max_takes_no_weights():
    with raises(ValueError, "embedding_bag", "per_sample_weights", "max"):
        embedding_bag([[0]], TABLE, mode="max", per_sample_weights=[[1.0]])


@pytest.mark.parametrize("name", ["embedding_bag", "embedding_bag_grad", "embedding_bag_update"])
class TestBags:
    @pytest.mark.parametrize("masked", [False, True])
    def test_every_form_means_the_same(self, name, masked):
        flat, weights = np.array([*itertools.chain(*BAGS)]), np.array([1.0, 2, 3, 4, 5])
        column = LoDTensor(flat[:, None], [[0, 1, 3], [0, 4, 4, 5]])
        forms = [
            (BAGS, [[1.0, 2, 3, 4], [], [5]], {}),
            ([np.array(bag, np.int16) for bag in BAGS], np.split(weights, [4, 4]), {}),
            (flat, weights, {"offsets": [0, 4, 4]}),
            (flat.tolist(), weights.tolist(), {"offsets": np.uint8([0, 4, 4])}),
            (flat, weights, {"offsets": [0, 4, 4, 5], "include_last_offset": True}),
            (LoDTensor(flat, [[0, 4, 4, 5]]), weights, {}),
            (column, weights[:, None], {}),
        ]
        results = []
        for ids, factors, options in forms:
            if masked:
                options = {**options, "mask": is_odd(factors)}
            function, arguments = bag_op(name, ids, 3, per_sample_weights=factors, **options)
            results.append(check(function, **arguments))
        assert_allclose(results, [results[0]] * len(forms), rtol=1e-6)

    @pytest.mark.parametrize(
        ("ids", "bags", "options"),
        [
            (np.zeros((0, 3), int), 0, {}),
            (np.zeros((2, 0), int), 2, {}),
            ([[], []], 2, {}),
            ([], 2, {"offsets": [0, 0]}),
            ([], 0, {"offsets": []}),
            ([], 0, {"offsets": [0], "include_last_offset": True}),
            ([1, 2], 3, {"offsets": [0, 2, 2]}),
            ([[], []], 2, {"mask": [[], []]}),
            ([], 0, {"per_sample_weights": np.zeros(0), "mask": []}),
            (np.zeros((2, 0), int), 2, {"mask": np.zeros((2, 0), int)}),
        ],
    )
    def test_empty_bags_and_no_bags(self, name, ids, bags, options):
        function, arguments = bag_op(name, ids, bags, **options)
        assert np.isfinite(check(function, **arguments)).all()

    @pytest.mark.parametrize(
        ("ids", "offsets", "closed"),
        [
            ([], [0, 2, 0], False),
            ([], [0, 2, 0], True),
            ([0, 1, 2], [1, 2], False),
            ([0, 1, 2], [0, 2, 1], False),
            ([0, 1, 2], [0, -1], False),
            ([0, 1, 2], [0, 4], False),
            ([0, 1, 2], [0, 2**32 + 1], False),
            ([0, 1, 2], np.uint64([0, 2**64 - 1]), False),
            ([0, 1, 2], [0, 2], True),
            ([0, 1, 2], [0, 4], True),
            ([0, 1, 2], [], True),
            ([0, 1, 2], [[0, 1]], False),
            ([0, 1, 2], None, False),
            (np.zeros((2, 2), int), [0, 1], False),
            (LoDTensor([0, 1], [[0, 1, 2]]), [0, 1], False),
        ],
    )
    def test_bad_offsets(self, name, ids, offsets, closed):
        bags = 2 if offsets is None else max(len(offsets) - closed, 0)
        function, arguments = bag_op(name, ids, bags, offsets=offsets, include_last_offset=closed)
        with raises(ValueError, name, "offsets"):
            function(**arguments)

    @pytest.mark.parametrize(
        ("error", "word", "ids", "options"),
        [
            (IndexError, "is 4", [[0], [1, 4]], {}),
            (IndexError, "is -1", [[0], [1, -1]], {"padding_idx": -1}),
            (IndexError, str(2**70), [[0], [1, 2**70]], {}),
            (TypeError, "ids", [[0], [1, 1.0]], {}),
            (TypeError, "ids", [[True], [True, False]], {}),
            (TypeError, "offsets", [0, 1], {"offsets": [0.0, 1.0]}),
            (ValueError, "ids", np.zeros((2, 1, 1), int), {}),
            (ValueError, "ids", LoDTensor(np.zeros((2, 2), int), [[0, 1, 2]]), {}),
            (ValueError, "ids", LoDTensor([0, 1], []), {}),
            (IndexError, "ids[1, 1] is 4", [[9], [9, 4]], {"mask": [[0], [0, 1]]}),
            (IndexError, "ids[1, 1] is 4", np.array([[9, 0], [9, 4]]), {"mask": [[0, 1], [0, 1]]}),
            (ValueError, "mask is 2 at ids[1, 0]", [[0], [1, 2]], {"mask": [[1], [2, 0]]}),
            (ValueError, "mask is -1", [[0], [1, 2]], {"mask": [[1], [0, -1]]}),
            (TypeError, "mask has dtype float64", [[0], [1]], {"mask": [[1.0], [0.0]]}),
            (ValueError, "mask must list", [[0], [1, 2]], {"mask": [[1, 1], [1]]}),
            (ValueError, "mask must list", [[0], [1, 2]], {"mask": [1, 1, 1]}),
            (ValueError, "mask has shape", np.ones((2, 3), int), {"mask": [1, 1, 0]}),
            (ValueError, "mode", [[0], [1]], {"mode": "min"}),
            (ValueError, "padding_idx", [[0], [1]], {"padding_idx": 4}),
            (ValueError, "per_sample", [[0], [1, 2]], {"per_sample_weights": [[1.0, 1.0], [1.0]]}),
            (
                ValueError,
                "per_sample",
                np.ones((2, 3), int),
                {"per_sample_weights": np.ones((3, 2))},
            ),
            (ValueError, "per_sample", [0, 1], {"offsets": [0, 1], "per_sample_weights": [1.0]}),
        ],
    )
    def test_bad_arguments(self, name, error, word, ids, options):
        function, arguments = bag_op(name, ids, 2, **options)
        with raises(error, name, word):
            function(**arguments)
