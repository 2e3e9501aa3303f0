"""top_k."""

import numpy as np
import pytest
from arrays import FLOATS, INNER_SIZES, LENGTHS, noise, normal
from harness import assert_same_bits, check, raises
from numpy import inf, nan
from numpy.testing import assert_array_equal

from cykernels import index_sample, top_k

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
every_dtype = pytest.mark.parametrize("dtype", [*FLOATS, *map(np.dtype, ("i4", "i8"))], ids=str)
both_ends = pytest.mark.parametrize("largest", [True, False])

ORDERS = {
    "rising": lambda n: np.arange(n),
    "falling": lambda n: -np.arange(n),
    "equal": lambda n: np.zeros(n),
    "sawtooth": lambda n: np.arange(n) % 7,
    "peaked": lambda n: -abs(np.arange(n) - n // 2),
    "nan": lambda n: np.where(np.arange(n) % 3, nan, 1),
    "lowest": lambda n: np.full(n, -inf),
    "signed zeros": lambda n: np.where(np.arange(n) % 2, 0.0, -0.0),
}


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_nan_is_largest_and_ties_go_to_the_lower_index(dtype):
    _, indices = check(top_k, np.array([-0.0, 3, -nan, inf, 3, nan, 0, -inf], dtype), 8)
    assert_array_equal(indices, [2, 5, 3, 1, 4, 0, 6, 7])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_nan_comes_last_among_the_smallest(dtype):
    x = np.array([-0.0, 3, -nan, inf, 3, nan, 0, -inf], dtype)
    _, indices = check(top_k, x, 8, largest=False)
    assert_array_equal(indices, [7, 0, 6, 1, 4, 3, 2, 5])


def test_the_result_names_its_parts():
    result = top_k([3, 9, 1], 1)
    assert (result.values.tolist(), result.indices.tolist()) == ([9], [1])


@both_ends
@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, np.dtype(bool)], ids=str)
def test_every_dtype_on_short_and_long_rows(rng, dtype, largest):
    for shape, k in [((37, 9), 3), ((3, 700), 20), ((2, 300), 250), ((1, 20_000), 7)]:
        x = rng.random(shape) < 0.02 if dtype.kind == "b" else noise(rng, shape, dtype)
        check(top_k, x, k, largest=largest)


@every_dtype
def test_every_length(rng, dtype):
    for n in LENGTHS[:: 1 if dtype == np.float32 else 3]:
        x = normal(rng, (3 if n < 9000 else 1, n), dtype, 30)
        for k in {1, min(n, 5), n if n < 2000 else 300}:
            check(top_k, x, k)


@every_dtype
def test_values_that_differ_only_in_their_last_bits(rng, dtype):
    # The sort goes by leading bits first, and one far value makes those all the same.
    x = (1000 + rng.permutation(3000) // 3).astype(f"u{dtype.itemsize}").view(dtype)
    x[7] = 30_000
    check(top_k, x, 3000)
    check(top_k, x, 2000)
    for n in (9, 40, 300):
        check(top_k, x[:n], n)


def test_every_k(rng):
    x = normal(rng, (2, 1000))
    for k in (*range(70), 127, 128, 129, 500, 999, 1000):
        check(top_k, x, k)


@every_dtype
def test_any_bit_pattern_on_a_middle_axis(rng, dtype):
    for inner in INNER_SIZES[::3]:
        x = noise(rng, (2, 40, inner), dtype)
        values, indices = check(top_k, x, 1 + inner % 40, 1)
        assert_same_bits(values, index_sample(x, indices, 1))


@both_ends
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    ("n", "k"), [(70, 1), (70, 9), (4097, 50), (4097, 2000), (999, 999), (50257, 10)]
)
def test_every_order(order, n, k, largest):
    check(top_k, ORDERS[order](n).astype(np.float32), k, largest=largest)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers_are_compared_exactly(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    _, indices = check(top_k, np.array([high - 1, low, high, low + 1], dtype), 4)
    assert_array_equal(indices, [2, 0, 3, 1])
    for shape in [(100,), (9, 5)]:
        check(top_k, np.full(shape, low, dtype), 3)
        check(top_k, np.full(shape, high, dtype), 3, largest=False)


@pytest.mark.parametrize(("shape", "k"), [((0,), 0), ((2, 0), 0), ((0, 5), 2)])
def test_empty_shapes(shape, k):
    assert check(top_k, np.ones(shape), k)[0].shape == (*shape[:-1], k)


@pytest.mark.parametrize(("error", "k"), [(ValueError, -1), (ValueError, 4), (TypeError, 1.0)])
def test_bad_k(error, k):
    with raises(error, "top_k", "k"):
        top_k(np.ones(3), k)


@pytest.mark.parametrize("dtype", ["c8", "U1", "M8[s]"])
def test_other_dtypes_are_refused(dtype):
    with raises(TypeError, "top_k", "float32", "integer"):
        top_k(np.ones(3, dtype), 1)


@pytest.mark.parametrize("dtype", ["f2", "f4", "i8"])
@pytest.mark.parametrize("k", [2000, 20_000])
@pytest.mark.parametrize("order", ["random", "rising", "equal", "largest"])
def test_more_candidates_than_the_list_holds(rng, dtype, k, order):
    size, top = 700_001 if k == 2000 else 400_001, np.iinfo("i8").max if dtype == "i8" else np.nan
    x = {
        "random": rng.integers(0, 2000, size),
        "rising": np.arange(size) // 400,
        "equal": np.zeros(size),
        "largest": np.full(size, top),
    }
    check(top_k, x[order].astype(dtype), k)
