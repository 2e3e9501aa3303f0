import itertools

import numpy as np
import pytest
from arrays import FLOATS, normal
from harness import assert_same_bits, check, raises
from numpy.testing import assert_allclose, assert_array_equal

import cykernels as ck


def heads(rng, n_heads, n_key_heads, n_queries, n_keys, width=8, dtype=np.float32):
    query = normal(rng, (n_heads, n_queries, width), dtype)
    return query, *normal(rng, (2, n_key_heads, n_keys, width), dtype)


@pytest.mark.parametrize("n_queries", [1, 2, 3, 5, 8, 9, 16, 17, 33, 64, 65, 193])
@pytest.mark.parametrize("n_keys", [1, 7, 128, 129, 300])
def test_lengths_around_the_blocks(rng, n_queries, n_keys):
    for causal in (False, True):
        check(ck.attention, *heads(rng, 3, 1, n_queries, n_keys, 5), causal=causal)


@pytest.mark.parametrize("width", [1, 15, 16, 17, 64, 80, 256])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_widths(rng, width, dtype):
    for n_queries in (1, 20):
        query, key, value = heads(rng, 4, 2, n_queries, 21, width, dtype)
        check(ck.attention, query, key, value)
        check(ck.attention, query[..., :3], key[..., :3], value)


@pytest.mark.parametrize(("n_heads", "n_queries"), [(2, 1), (70, 1), (14, 5), (2, 70)])
def test_long_keys_are_cut_into_parts(rng, n_heads, n_queries):
    query, key, value = heads(rng, n_heads, 2, n_queries, 2100, 4)
    key *= np.linspace(0.1, 8, 2100)[:, None]  # The maximum keeps rising.
    check(ck.attention, query, key, value, causal=True)
    check(ck.attention, query, key, value, mask=np.arange(2100) > 1500)
    assert not check(ck.attention, query, key, value, mask=False).any()
    key[0, 1200] = np.nan
    assert np.isnan(check(ck.attention, query, key, value)[0]).all()


def test_one_causal_query_sees_every_cached_key():
    values = np.arange(5.0)[:, None]
    assert check(ck.attention, np.ones((1, 2)), np.ones((5, 2)), values, causal=True) == 2


def test_a_head_uses_the_keys_of_its_group():
    values = np.arange(3.0).reshape(3, 1, 1)
    result = check(ck.attention, np.ones((6, 1, 2)), np.ones((3, 1, 2)), values)
    assert result.ravel().tolist() == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("junk", [np.nan, np.inf, -np.inf, 3e38])
@pytest.mark.parametrize(("n_queries", "n_keys"), [(1, 300), (3, 1100), (40, 300)])
@pytest.mark.parametrize("is_bool", [True, False])
def test_what_is_dropped_changes_no_bit(rng, setting, junk, n_queries, n_keys, is_bool):
    query, key, value = heads(rng, 4, 2, n_queries, n_keys, 19)
    kept = rng.random(n_keys) < 0.8
    kept[:3] = kept[120:260] = kept[-9:] = False
    mask = kept if is_bool else np.where(kept, 1.5, -np.inf)
    want = ck.attention(query, key, value, mask=mask)
    key[:, ~kept] = value[:, ~kept] = junk
    assert_same_bits(ck.attention(query, key, value, mask=mask), want)


@pytest.mark.parametrize("junk", [np.nan, np.inf])
@pytest.mark.parametrize("length", [3, 100])
def test_a_bad_value_reaches_only_the_queries_that_see_it(rng, setting, junk, length):
    query, key, value = heads(rng, 2, 1, length, length)
    for options in [{"causal": True}, {"mask": np.tri(length, dtype=bool)}]:
        want, spoiled = ck.attention(query, key, value, **options), value.copy()
        spoiled[0, -2, 5] = want[:, -2:, 5] = junk
        assert_same_bits(ck.attention(query, key, spoiled, **options), want)


@pytest.mark.parametrize("causal", [False, True])
def test_packed_sequences_are_independent(rng, causal):
    lengths = [0, 5, 1, 0, 130, 17, 64, 0]
    ends = np.cumsum([0, *lengths])
    query, key, value = heads(rng, 4, 2, ends[-1], ends[-1])
    key[:, 5] = value[:, 5] = np.nan
    packed = check(ck.attention, query, key, value, offsets=ends[:-1], causal=causal)
    for text in itertools.starmap(slice, itertools.pairwise(ends)):
        alone = ck.attention(query[:, text], key[:, text], value[:, text], causal=causal)
        assert_allclose(packed[:, text], alone, atol=1e-5)


@pytest.mark.parametrize("n_queries", [2, 70])
def test_masks_that_differ_by_head_and_by_query(rng, n_queries):
    query, key, value = heads(rng, 6, 2, n_queries, 400)
    window = abs(np.arange(400) - 5 * np.arange(n_queries)[:, None]) < 20
    slopes = -np.arange(6)[:, None, None] * np.arange(400) / 100
    for mask in (window, slopes, window[:, :1], rng.random((6, n_queries, 400)) < 0.5):
        check(ck.attention, query, key, value, mask=mask)


def test_a_query_with_no_key_gives_zeros(rng):
    query, key, value = heads(rng, 1, 1, 90, 4)
    assert not check(ck.attention, query, key, value, causal=True)[:, :86].any()
    assert_array_equal(check(ck.attention, query, key[:, :0], value[:, :0]), np.zeros((1, 90, 8)))


def test_scores_that_are_not_finite_act_as_in_softmax():
    query, value = np.ones((1, 1)), np.array([[1.0], [3.0]])
    assert check(ck.attention, query, [[-np.inf], [0]], value) == 3
    for key in ([[np.inf], [0]], [[np.nan], [0]], [[-np.inf], [-np.inf]]):
        assert np.isnan(check(ck.attention, query, key, value))
    assert check(ck.attention, query, [[-np.inf], [-np.inf]], value, causal=True) == 0


def test_huge_scores_and_scales(rng):
    query, key, value = (np.float32(each) for each in ([[1e15]], [[1e15], [2e15]], [[1], [3]]))
    assert check(ck.attention, query, key, value) == 3
    assert check(ck.attention, query, key, value, scale=1e60) == 3
    assert check(ck.attention, query, key, value, scale=1e-60) == 2
    lowest = np.finfo(np.float32).min
    assert check(ck.attention, query / 1e15, key / 1e15, value, mask=[0, lowest]) == 1


@pytest.mark.parametrize("n_queries", [1, 20])
def test_a_large_scale_does_not_overflow_the_queries(n_queries):
    query, key = np.full((n_queries, 1), 1e38, np.float32), np.float32([[2e-38], [3e-38]])
    assert_allclose(check(ck.attention, query, key, [[1], [3]], scale=4), 2.964, atol=1e-3)


def test_a_width_of_0_weighs_all_keys_alike():
    assert check(ck.attention, np.ones((1, 0)), np.ones((2, 0)), [[1.0], [3.0]]) == 2


def test_leading_axes_broadcast(rng):
    query, key = normal(rng, (2, 1, 4, 2, 5, 8)), normal(rng, (3, 1, 1, 7, 8))
    value, mask = normal(rng, (7, 6)), rng.random((3, 4, 1, 1, 7)) < 0.8
    assert check(ck.attention, query, key, value, mask=mask).shape == (2, 3, 4, 2, 5, 6)


@pytest.mark.parametrize(
    ("shapes", "words"),
    [
        ([(4,), (5, 4), (5, 4)], "query has shape (4,)"),
        ([(3, 4), (5, 2), (5, 4)], "last dimensions must be equal"),
        ([(3, 4), (5, 4), (6, 4)], "same heads and length"),
        ([(4, 3, 4), (2, 5, 4), (4, 5, 4)], "same heads and length"),
        ([(4, 3, 4), (3, 5, 4), (3, 5, 4)], "3 heads must divide the query's 4"),
        ([(4, 3, 4), (0, 5, 4), (0, 5, 4)], "0 heads must divide"),
        ([(2, 1, 3, 4), (3, 1, 5, 4), (5, 4)], "must be 1 or 2"),
    ],
)
def test_shapes_that_do_not_fit(shapes, words):
    with raises(ValueError, "attention", words):
        ck.attention(*map(np.ones, shapes))


@pytest.mark.parametrize(
    ("error", "options", "words"),
    [
        (ValueError, {"offsets": [1]}, "offsets[0] is 1"),
        (ValueError, {"offsets": [0, 2, 1]}, "offsets[2] is 1"),
        (ValueError, {"offsets": [0, 4]}, "number of tokens, 3"),
        (ValueError, {"offsets": []}, "offsets is empty"),
        (TypeError, {"offsets": [0.0]}, "offsets"),
        (ValueError, {"offsets": [0], "query": np.ones((2, 4))}, "2 queries and 3 keys"),
        (ValueError, {"mask": np.ones((2, 3, 3), bool)}, "mask has shape"),
        (TypeError, {"mask": [1, 0, 1]}, "mask != 0"),
        (ValueError, {"scale": 0}, "scale"),
    ],
)
def test_bad_options(error, options, words):
    with raises(error, "attention", words):
        ck.attention(**dict.fromkeys(("query", "key", "value"), np.ones((3, 4))) | options)
