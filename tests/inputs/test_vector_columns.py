"""Columns of vectors from Arrow, polars and pandas, as tables and as queries."""

import pickle
import tracemalloc
from functools import partial

import numpy as np
import pytest
from arrays import normal
from harness import assert_same_bits, parts, raises
from numpy.testing import assert_array_equal
from pytest import importorskip

import cykernels as ck

CUTS = [0, 1, 1, 70, 71, 299]


def fixed_size(rows):
    return importorskip("pyarrow").FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])


def arrow_list(rows):
    offsets = np.arange(len(rows) + 1, dtype=np.int32) * rows.shape[1]
    return importorskip("pyarrow").ListArray.from_arrays(offsets, rows.ravel())


def arrow_tensor(rows):
    pa, storage = importorskip("pyarrow"), fixed_size(rows)
    kind = pa.fixed_shape_tensor(storage.type.value_type, rows.shape[1:])
    return pa.ExtensionArray.from_storage(kind, storage)


def polars_array(rows):
    return importorskip("polars").Series(rows)


def polars_list(rows):
    return polars_array(rows).arr.to_list()


def in_chunks(form, rows):
    """Each chunk is a slice of memory of its own."""
    chunks = [form(np.vstack([rows[:2], each, rows[:2]]))[2:-2] for each in np.split(rows, CUTS)]
    if form in (polars_array, polars_list):
        return importorskip("polars").concat(chunks, rechunk=False)
    return importorskip("pyarrow").chunked_array(chunks)


def pandas_arrow(rows):
    pd, column = importorskip("pandas"), in_chunks(fixed_size, rows)
    return pd.Series(column, dtype=pd.ArrowDtype(column.type))


def pandas_objects(rows):
    return importorskip("pandas").Series(list(rows), index=np.arange(len(rows))[::-1])


WHOLE = [fixed_size, arrow_list, arrow_tensor, polars_array, polars_list]
IN_PLACE = {form.__name__: form for form in [*WHOLE, pandas_arrow]}
IN_PLACE |= {f"chunked {form.__name__}": partial(in_chunks, form) for form in WHOLE}
FORMS = IN_PLACE | {"pandas": pandas_objects, "objects": lambda x: pandas_objects(x).to_numpy()}


def calls(rng, rows):
    ids, x = rng.integers(0, len(rows), (14, 9)), rows[:14]
    return [
        partial(ck.embedding, ids, padding_idx=70),
        partial(ck.lookup_table_v2, ids),
        partial(ck.embedding_bag, ids[:, :5]),
        lambda table: ck.quantize(table, 8),
        lambda table: ck.linear(x[0], table),
        lambda table: ck.linear(x, table, ids=ids),
        lambda table: ck.linear_cross_entropy(x, table, ids[:, 0]),
        lambda table: ck.linear_cross_entropy_and_grad(x, table, ids[:, 0]),
        lambda table: ck.search(x, table, 5, metric="cosine"),
        lambda table: ck.SearchIndex(table).search(x[0], 2),
        lambda table: ck.search(x[:2], table, 5, metric="euclidean", candidates=ids[0]),
        lambda table: ck.search(None, table, 2),
        lambda table: pickle.loads(pickle.dumps(ck.SearchIndex(table))).search(x[0], 2),
        lambda table: ck.range_search(x, table, 9),
        lambda queries: ck.linear(queries, x),
        lambda queries: ck.search(queries, x, 2),
    ]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", ["f4", "f8", "i1"])
def test_a_column_gives_what_its_matrix_gives(rng, form, dtype):
    rows = normal(rng, (300, 11), "f4", 3).astype(dtype)
    column = FORMS[form](rows)
    for call in calls(rng, rows):
        for got, want in zip(parts(call(column)), parts(call(rows)), strict=True):
            assert_same_bits(got, want)


@pytest.mark.parametrize(("dtype", "width"), [("f2", 40), ("f4", 4610)])
def test_chunks_on_every_target(rng, setting, dtype, width):
    rows = normal(rng, (300, width), dtype)
    column = in_chunks(fixed_size, rows)
    for call in [*calls(rng, rows)[:10], partial(ck.embedding, [299, 0], dtype="f8")]:
        for got, want in zip(parts(call(column)), parts(call(rows)), strict=True):
            assert_same_bits(got, want)


@pytest.mark.parametrize("form", IN_PLACE)
def test_buffers_are_read_in_place(form):
    rows = np.zeros((300, 4096), np.float32)
    column, pool = IN_PLACE[form](rows), importorskip("pyarrow").default_memory_pool()
    chunks = ck._inputs.vectors.vector_chunks("op", "name", column)
    again = ck._inputs.vectors.vector_chunks("op", "name", column)
    assert [chunk.ctypes.data for chunk in chunks] == [chunk.ctypes.data for chunk in again]
    tracemalloc.start()
    try:
        before = pool.total_bytes_allocated()
        ck.embedding([7], column), ck.search(rows[0], column, 1)
        taken = tracemalloc.get_traced_memory()[1] + pool.total_bytes_allocated() - before
    finally:
        tracemalloc.stop()
    assert taken < rows.nbytes / 8


def test_out_may_be_the_memory_of_a_later_chunk():
    first, second = np.float32([[1], [2]]), np.float32([[3], [4]])
    column = importorskip("pyarrow").chunked_array([fixed_size(first), fixed_size(second)])
    assert ck.embedding([3, 2], column, out=second).tolist() == [[4], [3]]


FROM_LISTS = {
    "arrow": lambda lists: importorskip("pyarrow").chunked_array([lists[:2], lists[2:]]),
    "polars": lambda lists: (
        importorskip("polars").Series(lists[:2]).append(importorskip("polars").Series(lists[2:]))
    ),
    "pandas": lambda lists: importorskip("pandas").Series(lists),
}


@pytest.mark.parametrize("form", FROM_LISTS)
@pytest.mark.parametrize(
    ("bad", "words"), [(None, "is null"), ([1.0], "has length 1"), ([], "has length 0")]
)
def test_a_null_or_ragged_row_is_named(form, bad, words):
    column = FROM_LISTS[form]([[1.0, 2.0]] * 3 + [bad, [3.0, 4.0]])
    with raises(ValueError, "embedding", f"row 3 of weight {words}"):
        ck.embedding([0], column)
    with raises(ValueError, "search", f"row 3 of queries {words}"):
        ck.search(column, np.eye(2), 1)


def test_a_null_row_of_a_fixed_size_is_named():
    pa, pl = importorskip("pyarrow"), importorskip("polars")
    lists = [None, [1.0], None]
    for column in pa.array(lists, pa.list_(pa.float32(), 1)), pl.Series(lists).list.to_array(1):
        assert ck.embedding([0], column[1:2]) == 1
        with raises(ValueError, "linear", "row 1 of weight is null"):
            ck.linear([1], column[1:])


@pytest.mark.parametrize("form", ["arrow", "polars"])
def test_a_null_number_is_nan(form):
    column = FROM_LISTS[form]([[1, 2], [3, 4], [5, None]])
    assert_array_equal(ck.embedding([2, 0], column), [[5, np.nan], [1, 2]])


@pytest.mark.parametrize("form", FROM_LISTS)
def test_columns_of_other_things_are_refused(form):
    for lists in ([["a"]] * 3, [[[1.0, 2.0]]] * 3, ["ab"] * 3):
        with raises((TypeError, ValueError), "linear", "weight"):
            ck.linear([1], FROM_LISTS[form](lists))


@pytest.mark.parametrize("form", [fixed_size, polars_array])
def test_an_empty_column_of_a_fixed_size_keeps_its_width(form):
    column = form(np.ones((2, 3), np.float32))[:0]
    assert ck.search(column, np.eye(3), 2).indices.shape == (0, 2)
    assert ck.linear(np.ones(3), column).shape == (0,)


@pytest.mark.parametrize("form", ["fixed_size", "polars_array", "pandas", "objects"])
def test_an_update_refuses_a_column(form):
    with raises(TypeError, "embedding_update", "weight"):
        ck.embedding_update(FORMS[form](np.ones((3, 2))), np.ones((1, 2)), [0], scale=1)


@pytest.mark.parametrize("form", IN_PLACE)
def test_an_index_does_not_follow_the_memory_under_a_column(rng, form):
    rows = normal(rng, (300, 20))
    index, want = ck.SearchIndex(IN_PLACE[form](rows)), ck.search(np.ones(20), rows, 3)
    rows[:] = 0
    assert_array_equal(index.search(np.ones(20), 3), want)


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_a_frame_of_pandas_own_dtypes(backend):
    importorskip("pyarrow")
    plain = importorskip("pandas").DataFrame({"a": [2, 0, 1], "b": [1, 1, 0], "c": [0.5, 1.5, 2.5]})
    frame, ids = plain.convert_dtypes(dtype_backend=backend), ["a", "b"]
    assert_same_bits(ck.embedding(frame[ids], frame), ck.embedding(plain[ids], plain))
    assert_same_bits(ck.softmax(frame, mask=frame > 0), ck.softmax(plain, mask=plain > 0))
    assert_array_equal(ck.search(frame, frame[["c"] * 3], 2), ck.search(plain, plain[["c"] * 3], 2))
    assert_array_equal(ck.embedding([1], plain.assign(b=True)), [[0, 1, 1.5]])
    frame.loc[1, "b"] = None
    assert_array_equal(ck.embedding([1], frame), [[0, np.nan, 1.5]])
    with raises(ValueError, "embedding", "ids[1, 1] is null"):
        ck.embedding(frame[ids], plain)


TENSOR_FORMS = {
    "arrow": lambda column: column,
    "chunked": lambda column: importorskip("pyarrow").chunked_array([column[:1], column[1:]]),
    "pandas": lambda c: importorskip("pandas").Series(
        c, dtype=importorskip("pandas").ArrowDtype(c.type)
    ),
    "polars": lambda column: importorskip("polars").Series(column),
}


@pytest.mark.parametrize("form", TENSOR_FORMS)
@pytest.mark.parametrize("permutation", [None, [0, 2, 1], [2, 0, 1]])
def test_a_column_of_tensors_keeps_their_shape(form, permutation):
    pa = importorskip("pyarrow")
    kind = pa.fixed_shape_tensor(pa.int64(), (2, 3, 4), permutation=permutation)
    rows = [None, *np.arange(72).reshape(3, 24).tolist()]
    tensors = pa.ExtensionArray.from_storage(kind, pa.array(rows, kind.storage_type))
    # By Arrow's specification, axis i is the stored axis permutation[i].
    want = np.array(
        [np.reshape(row, (2, 3, 4)).transpose(permutation or range(3)) for row in rows[1:]]
    )
    column = TENSOR_FORMS[form](tensors[1:])
    assert_array_equal(ck.embedding([2, 0], column), want[[2, 0]], strict=True)
    assert_array_equal(ck.embedding(column, np.arange(72)), want, strict=True)
    assert_array_equal(ck.linear(column, np.eye(want.shape[-1])), want)
    with raises(ValueError, "search", "weight", "2-D"):
        ck.search(np.ones(24), column, 1)
    with raises(ValueError, "embedding_bag", "ids", "2-D"):
        ck.embedding_bag(column, np.ones((72, 1)))
    with raises(ValueError, "embedding", "weight", "row 0 is null"):
        ck.embedding([1], TENSOR_FORMS[form](tensors))
