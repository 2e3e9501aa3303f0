"""The ops inside Dask's tasks, on a local cluster of processes. Needs the `book` extra."""

import os
import re
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cykernels as ck

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.process


@pytest.fixture(scope="module")
def client():
    # Dask sets its workers' thread counts in this process's environment too.
    with (
        mock.patch.dict(os.environ),
        distributed.Client(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as started,
    ):
        yield started


def test_each_worker_keeps_to_one_thread(client):
    assert list(client.run(ck.get_num_threads).values()) == [1, 1]


def test_softmax_of_blocks_has_the_bits_of_the_whole(client, rng):
    x = rng.standard_normal((1001, 333), np.float32)
    blocks = da.from_array(x, chunks=(100, -1)).map_blocks(ck.softmax, dtype=x.dtype)
    assert_array_equal(client.compute(blocks).result(), ck.softmax(x))


def test_logsumexp_joins_the_blocks_of_a_split_axis(client, rng):
    x = 50 * rng.standard_normal((7, 5000))
    blocks = da.from_array(x, chunks=(3, 700))
    total = da.reduction(blocks, ck.logsumexp, ck.logsumexp, axis=1, dtype=x.dtype)
    assert_allclose(client.compute(total).result(), ck.logsumexp(x, 1), rtol=1e-14)


@pytest.mark.parametrize("bits", [None, 8])
def test_bags_from_a_memory_mapped_table(client, rng, tmp_path, bits):
    def pool(ids, path):
        mapped = np.load(path, mmap_mode="r")
        return ck.embedding_bag(ids, ck.QuantizedTable(mapped, bits) if bits else mapped)

    weight, ids = rng.standard_normal((5000, 24), np.float32), rng.integers(0, 5000, (999, 7))
    table = ck.quantize(weight, bits) if bits else weight
    np.save(tmp_path / "table.npy", table.data if bits else table)
    blocks = da.from_array(ids, chunks=(100, -1))
    pooled = blocks.map_blocks(
        pool, tmp_path / "table.npy", chunks=(blocks.chunks[0], 24), meta=weight[:0]
    )
    assert_array_equal(client.compute(pooled).result(), ck.embedding_bag(ids, table))


@pytest.fixture(scope="module")
def merge():
    """The function that the book gives."""
    chapter, names = Path(__file__).parents[1] / "book/dask.md", {"np": np, "ck": ck}
    exec(
        re.search(r"^def merge.*?\n\n", chapter.read_text("utf-8"), re.DOTALL | re.MULTILINE)[0],
        names,
    )
    return names["merge"]


@pytest.mark.parametrize("metric", ["dot", "cosine", "euclidean"])
@pytest.mark.parametrize("kept", [1, 0.001])
def test_search_of_a_split_table_equals_one_machines(client, merge, rng, metric, kept):
    distinct, queries = (rng.standard_normal((rows, 24), np.float32) for rows in (700, 30))
    table = distinct[rng.integers(0, 700, 5000)]  # Repeated rows tie across the parts.
    table[3:1000], table[3000:4000, 0] = np.nan, np.inf
    starts, mask = [0, 1000, 2777], rng.random((30, 5000)) < kept
    parts = zip(np.split(table, starts[1:]), np.split(mask, starts[1:], 1), strict=True)
    found = [client.submit(ck.search, queries, p, 10, metric=metric, mask=m) for p, m in parts]
    whole = ck.search(queries, table, 10, metric=metric, mask=mask)
    assert_array_equal(merge(client.gather(found), starts, 10, metric), whole)


def test_range_search_of_a_split_table_equals_one_machines(client, rng):
    sparse = pytest.importorskip("scipy.sparse")
    table, queries = (rng.standard_normal((rows, 24), np.float32) for rows in (5000, 30))
    parts = np.split(table, 2)
    found = client.gather([client.submit(ck.range_search, queries, part, 9) for part in parts])
    graph = sparse.hstack([sparse.csr_array(each, (30, 2500)) for each in found])
    whole = sparse.csr_array(ck.range_search(queries, table, 9), graph.shape)
    assert whole.nnz
    assert_array_equal(graph.toarray(), whole.toarray())


def test_tables_and_ragged_ids_travel_to_a_worker_and_back(client, rng):
    table, ids = ck.quantize(rng.random((9, 6)), 4), ck.LoDTensor([[8], [0], [3]], [[0, 1, 3]])
    rows = client.submit(ck.lookup_table, ids, table.dequantize()).result()
    assert rows.lod == ids.lod
    assert_array_equal(rows.data, ck.embedding([8, 0, 3], table))
    pooled = client.submit(ck.embedding_bag, ids, table).result()
    assert_array_equal(pooled, ck.embedding_bag(ids, table))


def test_a_workers_error_reaches_the_caller(client):
    with pytest.raises(IndexError, match=r"embedding: .*7"):
        client.submit(ck.embedding, [7], np.ones((2, 2))).result()
