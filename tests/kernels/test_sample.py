"""sample."""

import numpy as np
import pytest
from arrays import FLOATS, LENGTHS, normal
from harness import check, raises
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

from cykernels import reference, sample

# Short rows are drawn a row to a lane, and long ones one at a time.
short_and_long = pytest.mark.parametrize("length", [10, 300])
OPTIONS = [
    {},
    {"top_k": 7},
    {"top_p": 0.8, "temperature": 1.5},
    {"min_p": 0.05},
    {"temperature": 0.7, "top_k": 40, "top_p": 0.95, "min_p": 0.01},
]
every_option = pytest.mark.parametrize("options", OPTIONS, ids=lambda o: " ".join(o) or "plain")


class Fixed(np.random.Generator):
    """Gives the same uniform number every time."""

    def __init__(self, u):
        super().__init__(np.random.PCG64(0))
        self.u = u

    def random(self, size):
        return np.full(size, self.u, float)


def drawn_ids(row, **options):
    """Return the ids that 2000 draws from one row give."""
    return set(sample(np.broadcast_to(row, (2000, len(row))), rng=0, **options).tolist())


def padded_to(length, row, dtype=np.float32):
    return np.pad(np.array(row, float), (0, length - len(row)), constant_values=-inf).astype(dtype)


@every_option
def test_every_length(rng, options):
    for n in LENGTHS[:-1]:
        check(sample, normal(rng, (19 if n < 200 else 2, n), spread=3), rng=n, **options)


@every_option
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("spread", [0, 1e-3, 1, 30])
def test_flat_and_peaked_logits(rng, dtype, spread, options):
    for n in (4, 33, 3000):
        check(sample, normal(rng, (9, n), dtype, spread), rng=n, **options)


@pytest.mark.parametrize(
    "row",
    [
        np.arange(3000) / 300,
        -np.arange(3000) / 300,
        np.arange(3000) % 3,
        0.97 ** np.arange(3000),
        np.where(np.arange(3000) % 32, -3, 2 + np.arange(3000) / 3000),
        np.where(np.arange(3000) % 500, -inf, 0),
        np.where(np.arange(3000) % 2, 1, np.nextafter(np.float32(1), 2)),
    ],
    ids=["rising", "falling", "ties", "crowded at 0", "one lane", "few left", "neighbours"],
)
def test_any_order(row):
    logits = np.broadcast_to(row.astype(np.float32), (8, 3000))
    check(sample, logits, top_k=[1, 2, 5, 20, 100, 700, 2999, 3000], rng=0)
    check(sample, logits, top_p=np.linspace(0.01, 0.99, 8), rng=0)


@short_and_long
def test_an_option_for_each_row(rng, length):
    options = {
        "temperature": rng.choice([0, 0.5, 2], (5, 21)),
        "top_k": rng.integers(1, 2 * length, 21, np.uint16),
        "top_p": rng.choice([0, 0.5, 1], (5, 1)),
        "min_p": rng.choice([0, 0.1], (5, 21)).astype(np.float16),
    }
    check(sample, normal(rng, (5, 21, length)), rng=0, **options)


@short_and_long
def test_frequencies_follow_the_probabilities(rng, length):
    row, draws = normal(rng, length), 20_000
    ids = sample(np.broadcast_to(row, (draws, length)), temperature=0.8, rng=rng)
    expected = draws * reference.softmax(row, scale=1 / 0.8)
    assert_allclose((np.bincount(ids, minlength=length) - expected) / expected**0.5, 0, atol=5)


@short_and_long
@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"top_k": 2}, {1, 0}),
        ({"top_k": 2**70}, {0, 1, 2, 3}),
        ({"top_p": 0}, {1}),
        ({"top_p": 0.45}, {1}),
        ({"top_p": 0.55}, {1, 0}),
        ({"top_p": 1}, {0, 1, 2, 3}),
        ({"top_k": 2, "top_p": 0.7}, {1}),  # The share is of what top_k left.
        ({"min_p": 0.3}, {0, 1, 3}),
        ({"min_p": 1}, {1}),
        ({"min_p": 0.3, "temperature": 0.5}, {1}),  # The temperature comes first.
    ],
    ids=str,
)
def test_which_tokens_are_kept(setting, length, options, kept):
    assert drawn_ids(padded_to(length, np.log([0.2, 0.5, 0.1, 0.2])), **options) == kept


@short_and_long
def test_a_prefix_that_just_reaches_top_p_is_enough(setting, length):
    row = padded_to(length, np.zeros(10))
    for tenths in range(1, 10):
        assert drawn_ids(row, top_p=tenths / 10) == set(range(tenths))
    assert drawn_ids(row, top_p=0.5 + 1e-12) == set(range(6))


@short_and_long
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    "options",
    [
        *({"top_p": p} for p in (1e-4, 5e-324)),
        *({"temperature": t} for t in (0, 1e-4, 1e-40, 5e-324)),
    ],
    ids=str,
)
def test_the_limits_give_the_first_token(rng, length, dtype, options):
    logits = normal(rng, (9, length), dtype)
    logits[:, 7] = 6e4
    assert_array_equal(check(sample, logits, rng=0, **options), 7)


@short_and_long
def test_temperature_zero_takes_the_first_of_equals(setting, length):
    assert drawn_ids(padded_to(length, [0, 3, 3, 3]), temperature=0) == {1}


@short_and_long
def test_nothing_overflows(setting, length):
    row = padded_to(length, [3e38, -3e38, 3e38])
    assert drawn_ids(row) == drawn_ids(row, top_p=0.9) == {0, 2}
    assert drawn_ids(row, temperature=1e38) == {0, 1, 2}
    assert drawn_ids(padded_to(length, [0, -inf, 5]), temperature=1e300) == {0, 2}


@pytest.mark.parametrize("length", [10, 300, 70_000])
def test_the_ends_of_the_range_draw_no_dropped_token(rng, setting, length):
    logits = normal(rng, (9, length))
    logits[:, :3] = logits[:, -3:] = -inf
    logits[:, -4] = 4
    assert_array_equal(sample(logits, rng=Fixed(0)), 3)
    assert_array_equal(sample(logits, rng=Fixed(1 - 2**-53)), length - 4)


@every_option
def test_each_call_takes_one_number_a_row(rng, options):
    ours, theirs, logits = (
        np.random.default_rng(5),
        np.random.default_rng(5),
        normal(rng, (2, 3, 9)),
    )
    ids = sample(logits, rng=ours, **options)
    sample(logits, temperature=0, rng=ours)
    theirs.random(12)
    assert ours.random() == theirs.random()
    assert_array_equal(ids, reference.sample(logits, rng=5, **options))


@short_and_long
@every_option
def test_a_mask_hides_nan(rng, length, options):
    logits, kept = normal(rng, (9, length)), np.arange(length) % 3 > 0
    logits[:, ::6], logits[:, 3::6] = nan, inf
    for mask in (kept, np.where(kept, 0.5, -inf)):
        assert kept[check(sample, logits, mask=mask, rng=0, **options)].all()


@short_and_long
@pytest.mark.parametrize("options", [{}, {"top_k": 2}, {"top_p": 0.5}, {"temperature": 0}], ids=str)
def test_the_first_bad_row_is_named(setting, length, options):
    for special, places, words in [(nan, -1, "NaN"), (inf, 0, "+inf"), (-inf, ..., "nothing")]:
        logits = np.zeros((4, 5, length), np.float32)
        logits[2, 1:, places] = special
        with raises(ValueError, "sample", "logits[2, 1]", words):
            sample(logits, **options)


def test_empty_shapes():
    assert check(sample, np.ones((0, 3)), rng=0).shape == (0,)
    assert sample(np.ones((0, 0))).shape == (0,)
    with raises(ValueError, "sample", "nothing"):
        sample(np.ones((2, 0)))


@pytest.mark.parametrize(
    ("error", "key", "value"),
    [
        *((ValueError, "temperature", bad) for bad in (-1, inf, nan, [1, -1], [1, 1, 1])),
        *((ValueError, key, bad) for key in ("top_p", "min_p") for bad in (-0.1, 1.1, [0.5, nan])),
        *((ValueError, "top_k", bad) for bad in (0, [1, 0], [[1, 1]])),
        *((TypeError, "top_k", bad) for bad in (2.0, True, [1.0, 2.0])),
        (TypeError, "temperature", None),
        (TypeError, "top_p", "0.9"),
        (TypeError, "mask", [1, 0, 1]),
        (ValueError, "mask", [True, False]),
        (TypeError, "rng", "seed"),
        (ValueError, "rng", -1),
        (ValueError, "logits", 1.0),
    ],
    ids=str,
)
def test_bad_arguments(error, key, value):
    with raises(error, "sample", key):
        sample(**{"logits": np.ones((2, 3)), key: value})


@pytest.mark.parametrize("length", [2, 100])
@pytest.mark.parametrize(
    ("dtype", "gap", "temperature"),
    [
        *(("f4", gap, t) for gap, t in [(1e-38, 1e-300), (1e-45, 1e-50), (1e-42, 1e-42)]),
        *(("f4", gap, t) for gap, t in [(3e38, 3e38), (3e38, 1e39), (3e38, 1e300)]),
        *(("f8", gap, t) for gap, t in [(5e-324, 5e-324), (1e-310, 1e-320), (1.7e308, 1.7e308)]),
    ],
)
def test_temperatures_beyond_the_working_type(setting, length, dtype, gap, temperature):
    logits = np.full((300, length), -np.inf, dtype)
    logits[:, :2] = 0, -gap
    for each in (temperature, np.full(300, temperature)):
        want = reference.sample(logits, temperature=each, rng=0)
        assert_array_equal(sample(logits, temperature=each, rng=0), want)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("masked", [False, True])
def test_rows_of_several_chunks(rng, dtype, masked):
    logits = normal(rng, (4, 270_001), dtype, spread=4)
    logits[0, [9_000, 60_000]] = 30
    options = {"temperature": [0, 1, 1, 1], "top_k": [9, 10**6, 50, 10**6], "top_p": [1, 1, 1, 0.5]}
    check(sample, logits, mask=rng.random(270_001) < 0.9 if masked else None, rng=0, **options)


@pytest.mark.parametrize(
    ("last", "words"), [(np.nan, "NaN"), (np.inf, "+inf"), (-np.inf, "nothing")]
)
def test_a_bad_long_row_when_greedy(last, words):
    with raises(ValueError, "sample", words):
        sample(np.append(np.full(270_000, -np.inf), last), temperature=0)


@pytest.mark.parametrize("k", [2, 300])
@pytest.mark.parametrize("run", [1, 500, 10**6])
def test_top_k_when_more_tokens_reach_the_floor_than_its_list_holds(k, run):
    check(sample, np.tile(np.float32(np.arange(40_000) // run) / 999, (3, 1)), top_k=k, rng=0)
