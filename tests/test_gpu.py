"""What only a GPU has: its own paths, streams and libraries. `ck` runs the other tests there."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from arrays import FLOATS, at_offset, noise, normal, scribble, strided
from cases import DEVICE_OPS, OPS, samples
from devices import on_gpu
from harness import assert_same_bits, check, compare, python, raises
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf, nan
from numpy.testing import assert_array_equal
from oracle import expect

import cykernels
from cykernels._cuda import softmax as launchers
from cykernels._cuda.kernels import Chip
from cykernels._cuda.walks import divisor

both_ops = pytest.mark.parametrize("name", ["softmax", "log_softmax"])
needs_gpu = pytest.mark.gpu

# A warp, a block's registers, its shared memory, clusters of each size, and two passes.
ROW_LENGTHS = [520, 3000, 8192, 8200, 16385, 32000, 50257, 151936, 262144, 2_100_001]


@pytest.fixture
def cupy():
    return on_gpu("cupy").module


@pytest.fixture
def torch():
    return on_gpu("torch").module


@pytest.mark.process
def test_importing_and_calling_load_no_gpu_library():
    code = """
        import sys, cykernels
        cykernels.embedding([0], cykernels.softmax([[1.0]]))
        print({"cupy", "torch"} & sys.modules.keys())
    """
    assert python(code) == "set()"


@given(st.integers(0, 2**63 - 1), st.integers(1, 2**63 - 1) | st.integers(1, 99))
def test_division_by_multiplication_is_exact(n, value):
    _, multiplier, shift = divisor(value)
    assert multiplier < 2**64
    for dividend in (n, max(n // value * value - 1, 0), 2**63 - 1):
        assert 2 * dividend * multiplier >> 64 >> shift == dividend // value


# Softmax's paths


@both_ops
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_rows_of_each_path(gpu, rng, name, dtype):
    for n in ROW_LENGTHS:
        x = normal(rng, (3 if n < 10**6 else 1, n), dtype, 3)
        first = check(getattr(gpu, name), x)
        assert_same_bits(getattr(gpu, name)(at_offset(x, x.itemsize)), first)
        assert_same_bits(getattr(gpu, name)(x, out=x), first)


@both_ops
@pytest.mark.parametrize("shape", [(8, 9001), (8, 151936), (8, 1500, 12)], ids=str)
def test_special_values_and_options_across_pieces(gpu, rng, name, shape):
    op, x = getattr(gpu, name), normal(rng, shape)
    x[0], x[1, :-1], x[2, 1:], x[3, -1], x[4, 0], x[5] = -inf, -inf, -inf, nan, inf, 7
    x[6, -1] = 60
    keep = rng.random(shape[1:]) < 0.5
    check(op, x, 1)
    check(op, strided(x), 1)
    check(op, x, 1, mask=keep, scale=0.3, dtype=np.float16)
    check(op, x.astype(np.float16), 1, mask=np.where(keep, 0.5, -inf), clip=2, dtype=np.float32)
    check(op, x, causal=True)
    check(op, rng.integers(0, 9, shape, np.int8))


@both_ops
def test_causal_rows_that_end_in_any_piece(gpu, rng, name):
    check(getattr(gpu, name), normal(rng, (2300, 2049), np.float16), causal=True)


@both_ops
@pytest.mark.parametrize("shape", [(2, 21, 40, 40), (2, 150, 264), (1, 384, 35), (9000, 40)])
@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
def test_columns_of_each_path(gpu, rng, name, shape, dtype):
    check(getattr(gpu, name), normal(rng, shape, dtype, 3), int(len(shape) > 2))


@both_ops
@pytest.mark.parametrize("chip", [Chip(75, 64 << 10), Chip(80, 163 << 10)], ids=["75", "80"])
def test_paths_of_older_gpus(gpu, rng, monkeypatch, request, name, chip):
    actual = launchers.chip_of(0)
    monkeypatch.setattr(launchers, "chip_of", lambda device: Chip(*map(min, chip, actual)))
    launchers._prepared.cache_clear()
    request.addfinalizer(launchers._prepared.cache_clear)
    for n in (9001, 32000, 151936):
        check(getattr(gpu, name), normal(rng, (3, n), spread=3))


def test_subnormal_logits_are_not_flushed(gpu):
    x = np.float32([1e-38, 0, -5e-39])
    assert len(set(check(gpu.softmax, x, scale=3e38))) == 3


# Large calls


def test_a_bad_id_in_a_large_lookup_and_the_call_after_it(gpu, rng):
    weight, ids = noise(rng, (100, 1024), np.float32), rng.integers(0, 100, (2, 4500))
    for place in [(0, 0), (1, 4499)]:
        bad = ids.copy()
        bad[place] = 2**40
        with raises(IndexError, "embedding", f"ids{list(place)} is {2**40}"):
            gpu.embedding(bad, weight)
    check(gpu.embedding, ids, weight, 7)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4"])
def test_rows_that_end_inside_a_wide_store(gpu, rng, dtype):
    x = noise(rng, (5, 4099), dtype)
    check(gpu.embedding, rng.integers(0, 5, 7), x, 2)
    check(gpu.index_sample, x, index := rng.integers(0, 4099, (5, 2051)))
    index[2, -1] = -1
    with raises(IndexError, "index_sample", "index[2, 2050] is -1"):
        gpu.index_sample(x, index)


@needs_gpu
def test_places_past_two_to_the_32(torch):
    if torch.cuda.mem_get_info()[0] < 20 << 30:
        pytest.skip("needs 20 GiB on the GPU")
    rows, row = 2**32 // 9000 + 2, torch.linspace(-3, 3, 9000, device="cuda").half()
    table = cykernels.expand(row, (rows, 9000))
    assert torch.equal(table[-1], row)
    table[-1] = last = row.flip(0)
    assert torch.equal(cykernels.embedding([rows - 1], table)[0], last)
    assert torch.equal(cykernels.index_sample(table.view(-1), [table.numel() - 1]), last[-1:])
    for width in (9000, 1000):
        last = cykernels.softmax(last.view(-1, width))
        view = table.view(-1, width)
        assert torch.equal(cykernels.softmax(view, out=view)[-len(last) :], last)


# Devices and libraries


@pytest.mark.parametrize("name", OPS)
def test_arrays_in_the_wrong_place_are_refused(gpu, name):
    function, (case,) = getattr(cykernels, name), samples(name, 1, tame=True)
    arrays = {
        key: value for key, value in case.arrays().items() if name != "expand_as" or key != "y"
    }
    if name in DEVICE_OPS:
        arrays["out"] = function(**case.kwargs)
    for key, value in arrays.items():
        reason = "same device" if name in DEVICE_OPS else "no GPU kernel"
        with raises(TypeError, name, reason):
            function(**{**case.kwargs, **arrays, key: gpu.to_gpu(value)})


@needs_gpu
def test_libraries_do_not_mix(cupy, torch):
    with raises(TypeError, "softmax", "mask is a CuPy array", "PyTorch tensor"):
        cykernels.softmax(torch.ones(2, device="cuda"), mask=cupy.asarray([True, True]))
    with raises(TypeError, "embedding", "ids is not a GPU array"):
        cykernels.embedding(torch.zeros(1, dtype=int), torch.ones(2, 2, device="cuda"))
    with raises(TypeError, "embedding", "ids is a CuPy array", "on the CPU"):
        cykernels.embedding(cupy.asarray([0]), cykernels.quantize(np.eye(2)))


@needs_gpu
def test_tensors_that_are_not_plain_memory_are_refused(torch):
    x = torch.ones(2, 2, device="cuda")
    for tensor, reason in [
        (x.clone().requires_grad_(), "detach"),
        (x.to_sparse(), "dense"),
        (x.cfloat().conj(), "resolve_conj"),
    ]:
        with raises(TypeError, "expand", reason):
            cykernels.expand(tensor, (2, 2))


@needs_gpu
def test_autograd_notices_a_write_to_a_saved_tensor(torch):
    x, saved = torch.ones(2, device="cuda", requires_grad=True), torch.ones(2, device="cuda")
    loss = (x * saved).sum()
    cykernels.softmax(saved, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@needs_gpu
@pytest.mark.process
@pytest.mark.usefixtures("torch")
def test_torch_dtypes_need_no_ml_dtypes():
    code = """
        import sys
        class Absent:
            def find_spec(name, *_):
                if name == "ml_dtypes":
                    raise ModuleNotFoundError(name)
        sys.meta_path.insert(0, Absent)
        import torch, cykernels
        x = torch.ones(4, device="cuda")
        y = cykernels.softmax(cykernels.softmax(x, dtype=torch.bfloat16))
        z = cykernels.expand(y.to(torch.float8_e4m3fn), (1, 4))
        print(y.dtype, z.dtype, z.float().tolist())
        try:
            cykernels.lookup_table_v2(y, z)
        except ValueError as error:
            print(error)
    """
    dtypes, error = python(code).splitlines()
    assert dtypes == "torch.bfloat16 torch.float8_e4m3fn [[0.25, 0.25, 0.25, 0.25]]"
    assert "ids[0] is 0.25" in error


@needs_gpu
def test_softmax_in_place_and_lookups_allocate_nothing_large(torch):
    x, mask = torch.ones(4096, 4096, device="cuda"), torch.ones(4096, device="cuda")
    if not torch.cuda.memory_allocated():
        pytest.skip("needs PyTorch's memory pool")
    torch.cuda.reset_peak_memory_stats()
    cykernels.softmax(x, mask=mask, out=x)
    cykernels.embedding([1, 2], x.T[:, ::2])
    assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() < 1 << 20


# Streams and threads


@pytest.mark.parametrize("name", ["softmax", "embedding"])
def test_calls_wait_for_the_current_stream(gpu, rng, name):
    library, ids, x = gpu.module, rng.integers(0, 64, 9000), normal(rng, (64, 1024))
    arguments = (ids, x) if name == "embedding" else (x,)
    sources = [gpu.to_gpu(each) for each in arguments]
    late = [gpu.to_gpu(scribble(each.copy())) for each in arguments]
    busy_work = gpu.to_gpu(np.zeros(1 << 24, np.float32))
    getattr(cykernels, name)(*sources)  # Compiling would give the stream time to drain.
    if library.__name__ == "torch":
        library.cuda.synchronize()
        stream = library.cuda.stream(library.cuda.Stream())
    else:
        library.cuda.Device().synchronize()
        stream = library.cuda.Stream(non_blocking=True)
    with stream:
        for _ in range(100):
            busy_work += 1
        for target, source in zip(late, sources, strict=True):
            target[...] = source
        result = gpu.to_host(getattr(cykernels, name)(*late))
    compare([result], expect(name, *arguments))


@needs_gpu
def test_softmax_can_be_captured_in_a_graph(torch):
    x, graph = torch.zeros(2, 50257, device="cuda"), torch.cuda.CUDAGraph()
    if not torch.cuda.memory_allocated():
        pytest.skip("needs PyTorch's memory pool")
    cykernels.softmax(x)
    with torch.cuda.graph(graph):
        y = cykernels.softmax(x)
    x.normal_()
    graph.replay()
    assert torch.equal(y, cykernels.softmax(x))


def test_a_bad_id_is_reported_to_its_own_thread_only(gpu):
    weight = gpu.to_gpu(np.arange(5.0)[:, None])
    ids = [gpu.to_gpu(np.array([number])) for number in range(8)]

    def attempt(number):
        try:
            return gpu.to_host(cykernels.embedding(ids[number], weight)).item()
        except IndexError:
            return -1

    numbers = np.arange(200) % 8
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(attempt, numbers)), np.where(numbers < 5, numbers, -1))
