"""Bags in columns of Arrow, polars and pandas, and in SciPy's sparse matrices."""

import tracemalloc

import numpy as np
import pytest
from arrays import normal
from harness import python, raises, run
from numpy.testing import assert_allclose, assert_array_equal
from pytest import importorskip

import cykernels as ck
from cykernels._inputs import columns
from cykernels._kernels import embedding_bag

TABLE = np.float32([[1, -8], [2, -4], [4, -2], [8, -1]])
BAGS = [None, [0, 1, 3, 3], [], [2], None, [1, 0]]
WEIGHTS = [None, [1.0, 2.0, 3.0, 4.0], [], [5.0], None, [6.0, 7.0]]
MASK = [None, [1, 0, 1, 1], [], [0], None, [0, 1]]
BAG_OPS = ["embedding_bag", "embedding_bag_grad", "embedding_bag_update"]


def call(name, ids, n_bags, **options):
    """Return what a bag op gives, or the table that it updates."""
    grad = np.arange(2.0 * n_bags).reshape(n_bags, 2)
    rest = {
        "embedding_bag": {"weight": TABLE},
        "embedding_bag_grad": {"grad": grad, "num_rows": 4},
        "embedding_bag_update": {"grad": grad, "weight": TABLE.copy(), "scale": 1},
    }
    return run(getattr(ck, name), ids=ids, **rest[name], **options)[0]


def arrow(lists):
    return importorskip("pyarrow").array(lists)


def arrow_large(lists):
    pa = importorskip("pyarrow")
    return arrow(lists).cast(pa.large_list(arrow(lists).type.value_type))


def arrow_view(lists):
    pa = importorskip("pyarrow")
    return pa.array(lists[::-1], pa.list_view(arrow(lists).type.value_type))[::-1]


def arrow_sliced(lists):
    return arrow([[3, 3], *lists, [3]])[1:-1]


def arrow_chunked(lists):
    whole = arrow(lists)
    return importorskip("pyarrow").chunked_array([whole[:1], whole[1:1], whole[1:3], whole[3:]])


def arrow_with_values_under_nulls(lists):
    filled = arrow([[9, 9] if each is None else each for each in lists])
    nulls = arrow([each is None for each in lists])
    return type(filled).from_arrays(filled.offsets, filled.values, mask=nulls)


def polars(lists):
    return importorskip("polars").Series(lists)


def polars_chunked(lists):
    whole = polars(lists)
    return whole[:2].append(whole[2:])


def pandas(lists):
    return importorskip("pandas").Series(lists, index=range(len(lists), 0, -1), dtype=object)


def pandas_of_arrays(lists):
    importorskip("pandas")
    return arrow(lists).to_pandas()


def pandas_on_arrow(lists):
    return arrow_chunked(lists).to_pandas(types_mapper=importorskip("pandas").ArrowDtype)


def object_array(lists):
    return np.fromiter(lists, object)


COLUMNS = [
    *(arrow, arrow_large, arrow_view, arrow_sliced, arrow_chunked, arrow_with_values_under_nulls),
    *(polars, polars_chunked, pandas, pandas_of_arrays, pandas_on_arrow, object_array),
]


@pytest.fixture(autouse=True, params=[0, 2**20], ids=["apart", "joined"])
def _small_chunks(request, monkeypatch):
    monkeypatch.setattr(columns, "_SMALL_CHUNK_BYTES", request.param)


every_column = pytest.mark.parametrize("column", COLUMNS)
every_op = pytest.mark.parametrize("name", BAG_OPS)


def without_nulls(lists):
    return [each or [] for each in lists]


@every_op
@every_column
@pytest.mark.parametrize(
    "options", [{}, {"per_sample_weights": WEIGHTS}, {"per_sample_weights": WEIGHTS, "mask": MASK}]
)
def test_a_column_means_what_its_lists_do(name, column, options):
    as_lists = {key: without_nulls(value) for key, value in options.items()}
    want = call(name, without_nulls(BAGS), 6, **as_lists)
    as_columns = {key: column(value) for key, value in options.items()}
    assert_array_equal(call(name, column(BAGS), 6, **as_columns), want)
    assert_array_equal(call(name, column(BAGS), 6, **as_lists), want)
    assert_array_equal(call(name, without_nulls(BAGS), 6, **as_columns), want)


@every_op
@every_column
@pytest.mark.parametrize(
    ("error", "words", "bags", "options"),
    [
        (IndexError, "ids[3, 1] is 4", [[0], None, [1], [2, 4]], {}),
        (IndexError, "ids[3, 1] is 4", [[9], None, [1], [2, 4]], {"mask": [[0], [], [1], [0, 1]]}),
        (ValueError, "ids[3, 1] is null", [[0], None, [1], [2, None]], {}),
        (TypeError, "integer", [[0.5], None, [1.0], [2.0]], {}),
        (ValueError, "offsets must be None", [[0], None, [1], [2]], {"offsets": [0]}),
        (ValueError, "mask must list", [[0], None, [1], [2]], {"mask": [[1], [1], [], [1]]}),
    ],
)
def test_bad_columns(name, column, error, words, bags, options):
    ids = column(bags)
    with raises(error, name, words):
        call(name, ids, 4, **options)


@every_column
def test_columns_without_ids_or_without_bags(column):
    assert_array_equal(ck.embedding_bag(column([[], None, []]), TABLE), np.zeros((3, 2)))
    assert ck.embedding_bag(column(BAGS)[:0], TABLE).shape == (0, 2)


@pytest.mark.parametrize("column", [arrow, polars, pandas, object_array])
def test_lists_of_lists_are_not_bags(column):
    ids = column([[[0], [1]], [[2], [3]]])
    with raises((TypeError, ValueError), "embedding_bag", "ids"):
        ck.embedding_bag(ids, TABLE)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint32", "int64"])
@pytest.mark.parametrize("library", ["pyarrow", "polars"])
def test_lists_of_a_fixed_size(library, dtype):
    pa = importorskip("pyarrow")
    ids = pa.array([[3, 3], [0, 1], None, [2, 3]], pa.list_(pa.type_for_alias(dtype), 2))[1:]
    ids = ids if library == "pyarrow" else importorskip("polars").from_arrow(ids)
    assert_array_equal(ck.embedding_bag(ids, TABLE), ck.embedding_bag([[0, 1], [], [2, 3]], TABLE))


def test_a_bad_id_in_a_late_chunk_leaves_out_untouched():
    out = np.full((4, 2), 9, np.float32)
    ids = arrow_chunked([[0], [1], [2], [4]])
    with raises(IndexError, "embedding_bag", "ids[3, 0] is 4"):
        ck.embedding_bag(ids, TABLE, out=out)
    assert_array_equal(out, 9)


def test_a_column_of_a_parquet_file(rng, tmp_path):
    pa, parquet = importorskip("pyarrow"), importorskip("pyarrow.parquet")
    bags = [rng.integers(0, 4, size).tolist() for size in rng.integers(0, 9, 1000)]
    parquet.write_table(pa.table({"tokens": bags}), tmp_path / "t.parquet", row_group_size=300)
    tokens = parquet.read_table(tmp_path / "t.parquet")["tokens"]
    assert tokens.num_chunks > 1
    assert_array_equal(ck.embedding_bag(tokens, TABLE), ck.embedding_bag(bags, TABLE))


@pytest.mark.parametrize("column", [arrow, polars, pandas_of_arrays])
def test_flat_columns_are_arrays(column):
    keep = column([True, False, True])
    assert_array_equal(ck.softmax(column([1.0, 9.0, 1.0]), mask=keep), [0.5, 0, 0.5])
    pooled = ck.embedding_bag(column([0, -1, 2]), TABLE, column([0, 2]), mask=keep)
    assert_array_equal(pooled, TABLE[[0, 2]])
    ids = column([0, None])
    with raises(ValueError, "embedding", "ids[1] is null"):
        ck.embedding(ids, TABLE)


def test_missing_categories_can_be_masked():
    codes = importorskip("pandas").Categorical(["b", None, "a"]).codes[None]
    assert_array_equal(ck.embedding_bag(codes, TABLE, mask=codes >= 0), [TABLE[:2].mean(0)])


@pytest.mark.parametrize("kind", ["csr_array", "csr_matrix"])
@pytest.mark.parametrize("dtype", ["?", "i8", "f4", "f8"])
def test_a_csr_matrix_is_multiplied(rng, kind, dtype):
    dense = (normal(rng, (30, 50), spread=9) * (rng.random((30, 50)) < 0.05)).astype(dtype)
    matrix = getattr(importorskip("scipy.sparse"), kind)(dense)
    table, grad = normal(rng, (50, 7), float), normal(rng, (30, 7), float)
    assert_allclose(ck.embedding_bag(matrix, table, mode="sum"), matrix @ table, atol=1e-12)
    assert_allclose(ck.embedding_bag_grad(grad, matrix, 50, mode="sum"), dense.T @ grad, atol=1e-12)
    want = table - dense.T @ grad
    ck.embedding_bag_update(table, grad, matrix, mode="sum", scale=-1)
    assert_allclose(table, want, atol=1e-12)


def test_a_csr_mean_divides_by_the_stored_values_that_the_mask_keeps():
    matrix = importorskip("scipy.sparse").csr_array(([2.0, 0.0, 5.0], [3, 0, 1], [0, 3]), (1, 4))
    assert_array_equal(ck.embedding_bag(matrix, TABLE, mask=matrix.data < 5), [TABLE[3]])


@every_op
def test_bad_sparse_matrices(name):
    sparse = importorskip("scipy.sparse")
    good, broken = sparse.csr_array(np.eye(2, 4)), sparse.csr_array(np.eye(2, 4))
    broken.indices[1] = 4
    for error, words, ids, options in [
        (TypeError, ".tocsr()", good.tocsc(), {}),
        (TypeError, "complex128", good * 1j, {}),
        (ValueError, "4 columns", good[:, :3], {}),
        (ValueError, "per_sample_weights", good, {"per_sample_weights": [1.0, 1.0]}),
        (ValueError, "'max'", good, {"mode": "max"}),
        (ValueError, "offsets", good, {"offsets": [0]}),
        (IndexError, "ids.indices[1] is 4", broken, {}),
    ]:
        with raises(error, name, words):
            call(name, ids, 2, **options)


@pytest.mark.parametrize("form", ["arrow", "chunked", "csr"])
def test_buffers_are_read_in_place(form):
    ids, offsets = np.zeros(2**22, np.int32), np.arange(0, 2**22 + 1, 2**16, dtype=np.int32)
    if form == "csr":
        bags = importorskip("scipy.sparse").csr_array((np.ones(2**22), ids, offsets), (64, 4))
    else:
        pa = importorskip("pyarrow")
        bags = pa.ListArray.from_arrays(offsets, ids)
        bags = pa.chunked_array([bags[:9], bags[9:]]) if form == "chunked" else bags
    ck.embedding_bag(bags[:1], TABLE)  # Imports what the library needs.
    tracemalloc.start()
    try:
        pooled = ck.embedding_bag(bags, TABLE)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert_array_equal(pooled, TABLE[[0] * 64])
    assert peak < ids.nbytes / 8
    if form != "csr":  # Arrow's own copies would escape tracemalloc.
        assert all(np.shares_memory(values, ids) for values, _ in columns.list_chunks(bags))


@pytest.mark.process
def test_no_library_is_imported_unasked():
    code = """
        import sys, numpy as np, cykernels as ck
        table = np.ones((2, 2))
        ck.embedding_bag(np.fromiter([[0], None], object), table, mask=[[1], []])
        ck.embedding_bag(range(2), table, [0])
        others = {"pyarrow", "polars", "pandas", "scipy", "torch", "jax", "paddle", "ml_dtypes"}
        print(*others & sys.modules.keys())
    """
    assert python(code) == ""


@pytest.mark.process
def test_polars_needs_no_pyarrow():
    importorskip("polars")
    code = """
        import sys
        sys.modules["pyarrow"] = None
        import polars, cykernels as ck
        print(ck.embedding_bag(polars.Series([[0, 1], None]), [[1.0], [2.0]]).tolist())
    """
    assert python(code) == "[[1.5], [0.0]]"


def test_a_null_in_a_column_of_categories_is_never_a_number():
    pa, pd = importorskip("pyarrow"), importorskip("pandas")
    frame = pd.DataFrame({"id": pd.Categorical([3, None, 1]), "other": [0, 0, 0]})
    table = pa.table(frame)
    for ids in (table["id"], table["id"].chunk(0), table, frame, frame["id"]):
        with raises(ValueError, "embedding", "ids[1", "is null"):
            ck.embedding(ids, TABLE)
        assert np.isnan(ck.logsumexp(ids))
        assert np.isnan(ck.logsumexp([ids]))
    with raises(ValueError, "embedding_bag", "ids[0, 1] is null"):
        ck.embedding_bag([table["id"]], TABLE)
    with raises(ValueError, "cross_entropy", "labels[1] is null"):
        ck.cross_entropy(np.zeros((3, 4)), table["id"])
    assert_array_equal(ck.embedding(table["id"][::2], TABLE), TABLE[[3, 1]])


def test_polars_integers_of_128_bits_are_named():
    pl = importorskip("polars")
    lists = pl.Series([[0], [1, 2]], dtype=pl.List(pl.Int128))
    for ids, options in [(lists, {}), ([[0], [1, 2]], {"per_sample_weights": lists})]:
        with raises(TypeError, "embedding_bag", "128"):
            ck.embedding_bag(ids, TABLE, **options)
    with raises(TypeError, "embedding", "ids", "128"):
        ck.embedding(pl.Series([0], dtype=pl.Int128), TABLE)


@pytest.mark.parametrize("column", [arrow, arrow_chunked, polars])
@pytest.mark.parametrize("last", [0.0, None])
def test_a_column_is_not_updated(column, last):
    table = column([0.0, 0.0, 0.0, last])
    with raises(TypeError, "embedding_update", "weight", "in place"):
        ck.embedding_update(table, [1.0], [1], scale=1.0)


def test_a_fortran_table_is_copied_once_for_all_chunks(rng, monkeypatch):
    pa, copied = importorskip("pyarrow"), []
    table, ids = np.asfortranarray(normal(rng, (100, 8))), rng.integers(0, 100, (10, 20, 5))
    monkeypatch.setattr(embedding_bag, "in_c_order", lambda x: copied.append(x) or x.copy())
    pooled = ck.embedding_bag(pa.chunked_array(ids.tolist()), table)
    assert sum(part.size for part in copied) == table.size
    assert_array_equal(pooled, ck.embedding_bag(ids.reshape(-1, 5), table))
