"""What calls allocate, and the cache of result buffers."""

import ctypes
import gc
import re
import sys
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from arrays import fortran, padded, strided, swapped, unaligned
from cases import OPS, samples
from harness import check, python
from numpy.testing import assert_array_equal

import cykernels as ck
from cykernels._runtime import buffers

MIB = 2**20
SCRATCH = 6 * MIB  # what a call may take beside its result; each large input below is 64 MiB


def measures_memory(test):
    reason = "needs to reset the peak of resident memory"
    return pytest.mark.memory(pytest.mark.skipif(sys.platform != "linux", reason=reason)(test))


def status(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def resident():
    """Return the bytes in use, without those that malloc only keeps for later."""
    getattr(ctypes.pythonapi, "malloc_trim", int)(0)
    return psutil.Process().memory_info().rss


def extra_memory(call):
    """Return how far a call raises the peak of resident memory."""
    ck.empty_cache()
    before = resident()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    call()
    return status("VmHWM") - before


@pytest.fixture(autouse=True)
def _two_threads_and_the_default_cache():
    count = ck.get_num_threads()
    ck.set_num_threads(2)  # scratch is per thread
    yield
    ck.set_num_threads(count)
    ck.set_cache_limit(256 * MIB)
    ck.empty_cache()


@pytest.fixture(scope="module")
def x():
    return np.random.default_rng(0).random((4096, 4096), np.float32)


IDS = np.arange(4096)
CALLS = {
    # name: (the call, the MiB of its result)
    "softmax": (ck.softmax, 64),
    "softmax in place": (lambda x: ck.softmax(x, out=x), 0),
    "softmax of short rows": (lambda x: ck.softmax(x.reshape(-1, 4)), 64),
    "softmax of one row": (lambda x: ck.softmax(x, None), 64),
    "softmax of columns": (lambda x: ck.softmax(x, 0), 64),
    "softmax of halves": (lambda x: ck.softmax(x.view(np.float16)), 64),
    "softmax to halves": (lambda x: ck.softmax(x, dtype=np.float16), 32),
    "softmax with a bool mask": (lambda x: ck.softmax(x, mask=IDS % 2 == 0, causal=True), 64),
    "softmax with a column mask": (lambda x: ck.softmax(x, mask=np.ones((4096, 1))), 64),
    "log_softmax": (ck.log_softmax, 64),
    "softmax_grad": (lambda x: ck.softmax_grad(x, x), 64),
    "logsumexp": (ck.logsumexp, 0),
    "logsumexp of columns": (lambda x: ck.logsumexp(x, 0), 0),
    "cross_entropy": (lambda x: ck.cross_entropy(x, IDS, label_smoothing=0.1), 0),
    "cross_entropy of columns": (lambda x: ck.cross_entropy(x, IDS, axis=0), 0),
    "cross_entropy of probabilities": (lambda x: ck.cross_entropy(x, x, label_smoothing=0.1), 0),
    "cross_entropy_and_grad": (lambda x: ck.cross_entropy_and_grad(x, IDS), 64),
    "top_k": (lambda x: ck.top_k(x, 5), 0),
    "top_k of one row": (lambda x: ck.top_k(x.ravel(), 5), 0),
    "top_k of columns": (lambda x: ck.top_k(x, 5, 0), 0),
    "linear": (lambda x: ck.linear(x[:, :16], x[:, :16]), 64),
    "search": (lambda x: ck.search(x[:, :16], x[:, :16], 5, mask=IDS % 2 == 0), 0),
    "search of itself": (lambda x: ck.search(None, x[:, :64], 5), 0),
    "search less some rows": (
        lambda x: ck.search(x[:, :16], x[:, :16], 5, exclude=IDS[:, None]),
        0,
    ),
    "search of candidates": (lambda x: ck.search(x, x, 1, candidates=IDS[:, None]), 0),
    "range_search": (lambda x: ck.range_search(None, x[:, :16], 9), 0),
    "linear with ids": (lambda x: ck.linear(x, x, ids=IDS[:, None]), 0),
    "linear_cross_entropy": (lambda x: ck.linear_cross_entropy(x[:, :16], x[:, :16], IDS), 0),
    "attention": (lambda x: ck.attention(x[:, :16], x[:, :16], x[:, :16], mask=IDS % 2 == 0), 0),
    "attention to a long cache": (
        lambda x: ck.attention(x[:8, None, :16], *[x.view(np.float16).reshape(2, -1, 16)] * 2),
        0,
    ),
    "attention into a strided out": (
        lambda x: ck.attention(
            np.ones((2**16, 1), "f4"), [[1]], [IDS[:256]], out=x.reshape(256, -1).T
        ),
        0,
    ),
    "layer_norm in place": (lambda x: ck.layer_norm(x, bias=IDS, out=x), 0),
    "gelu of some columns in place": (lambda x: ck.gelu(x[:, 9:], out=x[:, 9:]), 0),
    "rotary_embedding in place": (lambda x: ck.rotary_embedding(x, IDS, out=x), 0),
    "sample": (lambda x: ck.sample(x, top_p=0.9, mask=IDS % 2 == 0), 0),
    "embedding": (lambda x: ck.embedding(IDS, x), 64),
    "embedding_bag": (lambda x: ck.embedding_bag(IDS.reshape(2, -1), x), 0),
    "index_sample": (lambda x: ck.index_sample(x, IDS[:, None]), 0),
    "expand": (lambda x: ck.expand(x[0], x.shape), 64),
    "expand_grad": (lambda x: ck.expand_grad(x, (4096,)), 0),
    "quantize": (ck.quantize, 16),
    "embedding_update": (lambda x: ck.embedding_update(x, x[:1].repeat(2, 0), [0, 9], scale=1), 0),
}


@measures_memory
@pytest.mark.parametrize("name", CALLS)
def test_extra_memory_is_the_result_and_some_scratch(x, name):
    call, result = CALLS[name]
    assert result * MIB / 2 - MIB <= extra_memory(partial(call, x)) <= result * MIB + SCRATCH


@measures_memory
@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_ids_are_read_in_place(dtype):
    ids, table = np.ones((1024, 4096), dtype), np.ones((1024, 2), np.float16)
    out = np.ones((*ids.shape, 1), np.float16)
    assert extra_memory(lambda: ck.embedding(ids, table[:, :1], out=out)) <= SCRATCH
    assert extra_memory(lambda: ck.index_sample(table, ids, out=out[..., 0])) <= SCRATCH
    assert extra_memory(lambda: ck.embedding_bag(ids, table)) <= SCRATCH


@measures_memory
@pytest.mark.parametrize(
    "layout", [padded, strided, fortran, unaligned, swapped, partial(np.asarray, dtype="i4")]
)
def test_a_table_is_never_copied_whole(x, layout):
    table, ids = layout(x[:1024]), np.array([[5], [1000]])
    calls = [partial(op, ids, table) for op in (ck.embedding, ck.lookup_table, ck.embedding_bag)]
    calls += [partial(ck.linear, x[:1], table), partial(ck.search, x[:16], table, 3)]
    if table.dtype.kind == "f":
        calls.append(partial(ck.embedding_update, table, x[:2], ids[:, 0], scale=1))
        calls.append(partial(ck.embedding_bag_update, table, x[:2], ids, scale=1))
    for call in calls:
        assert extra_memory(call) <= SCRATCH, call.func


@measures_memory
def test_a_table_of_higher_rank_is_never_copied_whole(x):
    table = x.reshape(1024, 128, 128)[:, :, :64]  # No one stride runs through a row.
    assert extra_memory(partial(ck.embedding, [5], table)) <= SCRATCH
    assert extra_memory(partial(ck.embedding, [5], table, dtype=np.float64)) <= SCRATCH
    assert extra_memory(partial(ck.embedding_update, table, table[:1], [5], scale=0)) <= SCRATCH


def reserved_memory(call):
    """Return the bytes of the large buffers that a call takes, touched or not."""
    ck.empty_cache()
    ck.set_cache_limit(2**40)
    call()
    return buffers.cache_state()[0]


@pytest.mark.memory
@pytest.mark.parametrize("queries", [1, 11, 13])
@pytest.mark.parametrize("layout", [np.asarray, fortran, swapped, ck.quantize])
def test_buffers_do_not_grow_with_a_tables_width(x, queries, layout):
    wide = x.reshape(16, -1)
    table, labels = layout(wide[:2]), np.zeros(queries, int)
    assert reserved_memory(lambda: ck.linear(wide[:queries], table)) <= SCRATCH
    assert (
        reserved_memory(lambda: ck.linear_cross_entropy(wide[:queries], table, labels)) <= SCRATCH
    )
    for metric, copy in [("dot", 0), ("euclidean", 0), ("cosine", 1.2 * wide[:queries].nbytes)]:
        call = partial(ck.search, wide[:queries], table, 1, metric=metric)
        assert reserved_memory(call) <= SCRATCH + copy


@measures_memory
@pytest.mark.parametrize("k", [5_000, 50_000, 100_000, 1_000_000])
@pytest.mark.parametrize("kind", ["random", "equal", "halves"])
def test_top_k_takes_memory_for_k_and_not_for_the_row(x, k, kind):
    row = {"random": x, "equal": np.ones_like(x), "halves": x.view(np.float16)}[kind].ravel()
    # Where the system gives huge pages, each of nine buffers is rounded up to them.
    assert extra_memory(lambda: ck.top_k(row, k)) <= 4 * 12 * k + 4 * SCRATCH


@pytest.mark.memory
@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({"temperature": 0}, 0),
        ({"temperature": 0, "mask": True}, 0),
        ({"top_k": 50}, 0),
        ({}, 1),
        ({"top_p": 0.9}, 3),
    ],
)
def test_sample_reserves_what_its_options_need(x, options, rows):
    assert reserved_memory(lambda: ck.sample(x.ravel(), **options)) <= 1.2 * rows * x.nbytes + MIB


@measures_memory
def test_a_mask_is_never_copied(x):
    mask = np.ones((16, 32, 2**16), bool).transpose(1, 0, 2)
    queries, table = x[:32, :16, None], x.reshape(-1, 1)[: 2**16]
    assert extra_memory(lambda: ck.search(queries, table, 1, mask=mask)) <= SCRATCH


@measures_memory
def test_the_fused_gradient_holds_64_mib_of_logits(x):
    table, labels = x.reshape(-1, 1)[:100_000], np.arange(600)  # All logits would take 229 MiB.
    call = partial(ck.linear_cross_entropy_and_grad, table[:600], table, labels)
    assert extra_memory(call) <= 64 * MIB + SCRATCH


@measures_memory
def test_sparse_gradients_and_updates_cost_the_same_for_any_table():
    rows = 2**26
    table, grad, ids = np.zeros((rows, 1), np.float16), np.ones((2, 1)), np.array([[0], [rows - 1]])
    for call in (
        partial(ck.embedding_grad, grad, ids[:, 0], rows, sparse=True),
        partial(ck.embedding_bag_grad, grad, ids, rows, sparse=True),
        partial(ck.embedding_update, table, grad, ids[:, 0], scale=1),
        partial(ck.embedding_bag_update, table, grad, ids, scale=1),
    ):
        assert extra_memory(call) <= SCRATCH, call.func
    # Two rows of the table and of each array of its state may each touch a huge page.
    assert extra_memory(lambda: ck.optim.Adam(table).step(grad, ids[:, 0])) <= SCRATCH + 12 * MIB


def test_a_row_past_element_two_to_the_31_of_a_memory_map(tmp_path):
    rows, path = 2**21 + 2, tmp_path / "table"
    writable = np.memmap(path, np.float16, "w+", shape=(rows, 1024))
    ids, row = np.int32([rows - 1]), np.arange(1024, dtype=np.float16)[None]
    ck.embedding_update(writable, row, ids, scale=1)
    assert_array_equal(writable[-1:], row)
    table = np.memmap(path, np.float16, "r", shape=(rows, 1024))
    assert_array_equal(ck.embedding(ids, table), row)
    assert_array_equal(ck.lookup_table(ids[:, None], table), row)
    assert_array_equal(ck.embedding_bag(ids[:, None], table), row)
    assert_array_equal(ck.index_sample(table, np.full((1, 1024), rows - 1, np.int32), 0), row)
    del writable, table  # Windows cannot delete a mapped file.
    path.unlink()


def filled(mebibytes, value=1.0):
    return ck.expand(np.float64(value), (mebibytes * MIB // 8,))


@pytest.mark.memory
@pytest.mark.parametrize("limit", [0, 40])
def test_cache_keeps_freed_results_up_to_its_limit(limit):
    ck.set_cache_limit(limit * MIB)
    ck.empty_cache()
    before = resident()
    results = [filled(16) for _ in range(6)]
    del results
    assert limit * MIB / 2 - MIB <= resident() - before <= limit * MIB + SCRATCH


@pytest.mark.memory
@pytest.mark.parametrize("release", [ck.empty_cache, partial(ck.set_cache_limit, 0)])
def test_cache_gives_memory_back(release):
    filled(64)
    before = resident()
    release()
    assert before - resident() >= 60 * MIB


@measures_memory
@pytest.mark.parametrize("mebibytes", [4, 5])
def test_results_take_no_more_than_their_size(mebibytes):
    assert (
        extra_memory(lambda: [filled(mebibytes) for _ in range(50)]) <= (50 * mebibytes + 2) * MIB
    )


@measures_memory
def test_top_k_of_everything_takes_a_small_multiple_of_its_result(x):
    row = x.ravel()[:4_000_000]
    assert extra_memory(lambda: ck.top_k(row, len(row))) <= 2 * 12 * len(row) + SCRATCH


def test_cache_reuses_the_newest_buffer_and_evicts_the_oldest():
    def address(array):
        return array.ctypes.data

    ck.empty_cache()
    ck.set_cache_limit(10 * MIB)
    results = [filled(size) for size in (4, 1, 1, 4, 1, 1)]
    addresses = list(map(address, results))
    while results:
        del results[0]
    assert buffers.cache_state()[0] <= 10 * MIB
    again = [filled(size) for size in (1, 1, 4, 1)]
    assert list(map(address, again)) == [addresses[i] for i in (5, 4, 3, 2)]
    assert buffers.cache_state()[0] < 2 * MIB


@pytest.mark.memory
@pytest.mark.process
@pytest.mark.skipif(not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="needs THP")
@pytest.mark.parametrize("setting", ["0", "1"])
def test_huge_pages_follow_numpys_setting(setting):
    code = """
        import re, numpy as np, cykernels as ck
        result = ck.expand(np.uint8(1), (8 << 20,))
        mappings = open("/proc/self/smaps").read()
        print(int(any("hg" in flags for flags in re.findall("VmFlags:.*", mappings))))
    """
    assert python(code, NUMPY_MADVISE_HUGEPAGE=setting, GLIBC_TUNABLES="") == setting


@pytest.mark.memory
@pytest.mark.process
@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on mappings")
def test_memory_comes_back_even_if_munmap_fails():
    if int(Path("/proc/sys/vm/max_map_count").read_text()) > 2**21:
        pytest.skip("needs a limit on mappings that can be reached")
    printed = python("""
        import ctypes, mmap, numpy as np, cykernels as ck
        from runtime.test_memory import MIB, status

        ck.set_num_threads(1)
        ck.set_cache_limit(0)
        results = [ck.expand(np.uint8(1), (MIB,)) for _ in range(100)]  # Their mappings merge.
        libc, size = ctypes.CDLL(None), mmap.PAGESIZE << 22
        filler = mmap.mmap(-1, size, mmap.MAP_PRIVATE | 0x4000)  # MAP_NORESERVE
        page = ctypes.addressof(ctypes.c_char.from_buffer(filler))
        while libc.mprotect(ctypes.c_void_p(page), mmap.PAGESIZE, 0) == 0:
            page += 2 * mmap.PAGESIZE
        resident, mapped = status("VmRSS"), status("VmSize")
        del results[::2]  # Unmapping one would split a mapping.
        released, unmapped = resident - status("VmRSS"), mapped - status("VmSize")
        filler.close()
        ck.empty_cache()
        print(released > 45 * MIB, unmapped < 10 * MIB, mapped - size - status("VmSize") > 45 * MIB)
    """)
    assert printed == "True True True"


def test_live_results_never_share_a_buffer():
    view = filled(8, 1)[5:]  # only the view keeps its buffer alive
    others = [filled(8, 2), filled(8, 3)]
    ck.empty_cache()
    assert [(a.min(), a.max()) for a in (view, *others)] == [(1, 1), (2, 2), (3, 3)]


def test_cached_result_can_be_resized():
    result = filled(8, 7)
    result.resize(4 * MIB, refcheck=False)
    assert (result[:MIB] == 7).all()
    assert not result[MIB:].any()
    result.resize(10, refcheck=False)
    assert (result == 7).all()


def test_zeros_are_written_into_a_reused_buffer():
    # `check` dirties each result before it goes back to the cache.
    grad = np.ones((1, 1024), np.float32)
    check(ck.embedding_grad, grad, [7], 1024)
    check(ck.embedding_bag_grad, grad, [[7]], 1024)
    check(ck.index_sample_grad, grad.T, np.full((1024, 1), 7), 1024)
    check(ck.embedding, np.zeros(1024, int), grad, 0)
    check(ck.embedding_bag, [], grad, np.zeros(1024, int))


@pytest.mark.memory
@pytest.mark.process
@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_oversized_result_under_a_cap_and_the_next_call():
    printed = python("""
        import resource, numpy as np, cykernels as ck
        ck.set_num_threads(2)
        x = np.broadcast_to(np.float32(1), (2**17, 2**12))
        ck.softmax(x[:1024])
        size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (size + 2**28, size + 2**28))
        for call in (
            lambda: ck.softmax(x),
            lambda: ck.expand(x[0], x.shape),
            lambda: ck.embedding(np.zeros(len(x), int), x),
            lambda: ck.embedding_grad(x[:1], [0], len(x)),
            lambda: ck.top_k(x, 2**12),
        ):
            try:
                call()
            except MemoryError:
                print(ck.softmax(x[:1024])[-1, -1] * 2**12)

        # These fit one at a time, so the cache must let go of what it holds.
        for mebibytes in (150, 200, 60, 220):
            print(ck.expand(np.uint8(1), (mebibytes * 2**20,))[-1])
    """)
    assert printed.split() == ["1.0"] * 5 + ["1"] * 4


@pytest.mark.memory
def test_a_hundred_thousand_mixed_calls_do_not_grow_memory():
    cases = [case for name in OPS for case in samples(name, 10)]
    calls = [partial(case.function, **case.kwargs) for case in cases]
    arguments = [value for case in cases for value in case.arrays().values()]

    def work(rounds):
        for number in range(rounds):
            filled(1 + number * 7 % 12)
            for call in calls:
                call()
            with pytest.raises(IndexError):
                ck.embedding(IDS, np.ones((4095, 64)))
        gc.collect()

    ck.set_cache_limit(32 * MIB)
    work(2)
    ck.empty_cache()
    before, references = resident(), list(map(sys.getrefcount, arguments))
    work(100_000 // len(calls) + 1)
    assert resident() - before <= 32 * MIB + SCRATCH
    ck.empty_cache()
    assert resident() - before <= 2 * MIB
    assert list(map(sys.getrefcount, arguments)) == references
