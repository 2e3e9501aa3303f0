"""What only the GPU kernels have: their paths, tensors and streams. `ck` runs the other tests."""

import json
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from arrays import (
    BROADCAST_LAYOUTS,
    FLOATS,
    at_offset,
    fortran,
    noise,
    normal,
    padded,
    scribble,
    strided,
)
from cases import DEVICE_OPS, OPS, samples
from harness import assert_same_bits, check, compare, python, raises
from numpy import inf, nan
from numpy.testing import assert_array_equal
from oracle import expect

import cykernels
from cykernels._inputs import tensors

every_op = pytest.mark.parametrize("name", DEVICE_OPS)
every_kernel = pytest.mark.parametrize("name", ["embedding", "index_sample", "expand", "softmax"])
both_softmaxes = pytest.mark.parametrize("name", ["softmax", "log_softmax"])
real_gpu = pytest.mark.parametrize(
    "gpu", [pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True
)


def shifted(a):
    return at_offset(a, a.itemsize)


def blank_result(case):
    want = expect(case.name, **case.kwargs)[0]
    return scribble(np.empty(want.values.shape, want.dtype))


def on_device(gpu, case):
    return {key: gpu.argument(key, value) for key, value in case.kwargs.items()}


@pytest.mark.process
def test_the_cpu_needs_neither_pytorch_nor_triton():
    code = """
        import sys, cykernels
        cykernels.embedding([0], cykernels.softmax([[1.0]]))
        print({"torch", "triton", "cykernels._gpu"} & sys.modules.keys())
    """
    assert python(code) == "set()"


@pytest.mark.process
@pytest.mark.parametrize(
    ("missing", "remedy"),
    [("ml_dtypes", "install cykernels[gpu]"), ("triton", "it comes with PyTorch's builds")],
)
def test_a_tensor_on_a_gpu_without_a_package(missing, remedy):
    code = f"""
        import sys, types, cykernels
        Tensor = type("Tensor", (), {{"is_cuda": True, "device": "cuda:0"}})
        sys.modules["torch"] = types.SimpleNamespace(Tensor=Tensor)
        sys.modules["{missing}"] = None
        try:
            cykernels.softmax(Tensor())
        except TypeError as error:
            print(error)
    """
    assert python(code).startswith(f"softmax: tensors on a GPU need {missing}; {remedy}")


# Softmax's paths


@pytest.fixture
def small_tiles(gpu, monkeypatch):
    """Make rows of a few thousand values long, and four programs enough for a GPU."""
    from cykernels._gpu import softmax

    monkeypatch.setattr(softmax, "MAX_TILE_BYTES", 8192)
    monkeypatch.setattr(softmax, "MIN_PROGRAMS", 4)
    softmax._plan.cache_clear()
    yield softmax
    softmax._plan.cache_clear()


PATHS = {  # The shape, whose axis 1 makes the rows, and the kernels that it takes.
    "short": ((8, 37), ["_short_rows"]),
    "long": ((8, 2064), ["_long_rows"]),
    "leading": ((2, 21, 13), ["_short_rows"]),
    "few long leading": ((1, 600, 8), ["_long_rows"] * 2),
}


@both_softmaxes
@pytest.mark.parametrize("path", PATHS)
def test_special_values_on_each_path(gpu, small_tiles, monkeypatch, rng, name, path):
    (shape, kernels), launched = PATHS[path], []
    for kernel in ("_short_rows", "_long_rows"):
        hooks = [lambda *args, kernel=kernel, **kwargs: launched.append(kernel)]
        monkeypatch.setattr(getattr(small_tiles, kernel), "pre_run_hooks", hooks)
    rows = normal(rng, (np.prod(shape) // shape[1], shape[1]))
    rows[0], rows[1, :-1], rows[2, 1:], rows[3, -1], rows[4, 0] = -inf, -inf, -inf, nan, inf
    rows[5], rows[6, -1] = nan, 45
    x = np.moveaxis(rows.reshape(shape[0], *shape[2:], shape[1]), -1, 1).copy()
    check(getattr(gpu, name), x, 1)
    assert launched == kernels
    keep = rng.random(shape) < 0.5
    np.moveaxis(keep, 1, -1)[(-1,) * (len(shape) - 1)] = False
    check(getattr(gpu, name), x, 1, mask=keep, scale=0.3, clip=50)


@both_softmaxes
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_few_long_rows_of_odd_length(gpu, small_tiles, rng, name, dtype):
    x = normal(rng, (2, 1033 if dtype.itemsize == 8 else 2057), dtype, 3)
    x[0, -1] = x[1, 0] = 12
    check(getattr(gpu, name), x, scale=0.7)


@pytest.mark.parametrize("n", [2049, 2055])
def test_long_rows_start_anywhere_in_a_vector(gpu, small_tiles, rng, n):
    x = normal(rng, (9, n), np.float16)
    x[0], x[1, 0], x[2, -1], x[3, 1:-1] = -inf, nan, inf, -inf
    wants = expect("softmax", x)
    compare([gpu.softmax(x, out=x)], wants)


def test_causal_long_rows_and_columns(gpu, small_tiles, rng):
    check(gpu.softmax, normal(rng, (2, 2050)), causal=True, mask=normal(rng, 2050))
    check(gpu.softmax, normal(rng, (2, 6, 11)).transpose(0, 2, 1), causal=True)


def test_options_beyond_float32(gpu):
    assert len(set(check(gpu.softmax, np.float32([1e-38, 0, -5e-39]), scale=3e38))) == 3
    x = np.float32([1e-40, 0])
    assert gpu.softmax(x, scale=1e40) == pytest.approx(cykernels.softmax(x, scale=1e40))
    check(gpu.softmax, np.float64([1, 0, 1e300]), scale=0.1, clip=1 + 1e-10)


@pytest.mark.parametrize("small_call", [0, 1 << 23])
@pytest.mark.parametrize("width", [1, 3, 8, 33, 40, 100])
def test_close_and_loose_tiles(gpu, monkeypatch, request, rng, small_call, width):
    from cykernels._gpu import gather, softmax, tiles

    monkeypatch.setattr(tiles, "SMALL_CALL", small_call)
    for plan in (gather._plan_gather, gather._plan_check, softmax._plan):
        plan.cache_clear()
        request.addfinalizer(plan.cache_clear)
    x, index = normal(rng, (5, width), np.float16), rng.integers(0, width, (5, width + 1))
    check(gpu.softmax, x, causal=True, mask=rng.random(width) < 0.9)
    check(gpu.softmax, x, 0)
    check(gpu.embedding, np.array([4, 0, 2]), x, 2)
    check(gpu.index_sample, x, index[:, 1:])
    index[-1, -1] = width
    with raises(IndexError, "index_sample", f"index[4, {width - 1}] is {width}"):
        gpu.call(
            lambda x, index, out: cykernels.index_sample(x, index[:, 1:], out=out),
            {"x": x, "index": index, "out": x.copy()},
        )


# Layouts and results


@every_kernel
@pytest.mark.parametrize("layout", [strided, padded, fortran, shifted, *BROADCAST_LAYOUTS])
def test_odd_strides(gpu, name, layout):
    for case in samples(name, 3, tame=True):
        for key in case.arrays():
            case = case.laid_out(key, layout)
        check(getattr(gpu, name), **case.kwargs)


def test_many_axes(gpu, rng):
    x = strided(normal(rng, (2,) * 10)).transpose(rng.permutation(10))
    check(gpu.softmax, x, (0, 3, 4, 8), mask=rng.random((2, 1) * 5) < 0.8)
    check(gpu.embedding, [[1], [0]], x)
    check(gpu.index_sample, x, rng.integers(0, 2, (2, 1) * 5), 4)
    check(gpu.expand, np.ones((1,) * 60), (2, 3, *(1,) * 62))


@pytest.mark.parametrize("dtype", ["?", "f2", "f8", "c16"])
def test_rows_of_several_tiles(gpu, rng, dtype):
    x = noise(rng, (3, 9000 // np.dtype(dtype).itemsize), dtype)
    check(gpu.embedding, np.array([2, 1]), x, 1)
    check(gpu.expand, x[:1], (2, -1))
    check(gpu.index_sample, x[:2], rng.integers(0, x.shape[1], (2, 1100)))


@pytest.mark.parametrize("stored", FLOATS, ids=str)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_dtype_converts_the_rows(gpu, rng, stored, dtype):
    weight = normal(rng, (5, 24), stored)
    weight[0, :4] = -0.0, inf, -inf, nan
    check(gpu.embedding, np.arange(5), weight, 3, dtype=dtype)


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "complex32"])
@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_dtypes_that_numpy_lacks(gpu, rng, dtype):
    raw = gpu.tensor(noise(rng, (3, 8), np.uint8))
    rows = cykernels.embedding([2, 0], raw.view(getattr(gpu.torch, dtype)))
    assert gpu.torch.equal(rows.view(raw.dtype), raw[[2, 0]])
    with raises(TypeError, "softmax", dtype):
        cykernels.softmax(rows)


def test_offsets_past_two_to_the_32(gpu):
    # The pages in between are never touched, so on the CPU this takes no memory.
    memory = gpu.torch.empty(2**32 + 16, dtype=gpu.torch.uint8, device=gpu.device)
    x = memory.as_strided((5, 2), (2**30, 1))
    x[:] = gpu.tensor(values := np.uint8([[0, 1], [2, 4], [5, 8], [9, 13], [14, 19]]))
    assert_array_equal(gpu.array(cykernels.embedding([4, 2], x)), values[[4, 2]])
    assert_array_equal(gpu.array(cykernels.expand(x.T, (2, 5))), values.T)
    compare([gpu.array(cykernels.softmax(x))], expect("softmax", values))


@real_gpu
def test_more_than_two_to_the_31_elements(gpu):
    row = gpu.torch.linspace(-3, 3, 1000, device="cuda").half()
    x = cykernels.expand(row, (2**31 // 1000 + 2, 1000))
    assert gpu.torch.equal(x[-1], row)
    assert gpu.torch.equal(cykernels.softmax(x, out=x)[-1], x[0])
    compare([gpu.array(x[-1])], expect("softmax", gpu.array(row)))


@every_kernel
@pytest.mark.parametrize("layout", [np.copy, strided, fortran, shifted])
def test_out_in_any_layout(gpu, name, layout):
    (case,) = samples(name, 1, tame=True)
    check(getattr(gpu, name), **case.kwargs, out=layout(blank_result(case)))


@every_kernel
def test_nothing_is_written_around_out(gpu, name):
    (case,) = samples(name, 1, tame=True)
    blank = blank_result(case)
    before = scribble(np.empty([size + 2 for size in blank.shape], blank.dtype))
    memory, middle = gpu.tensor(before), (slice(1, -1),) * blank.ndim
    case.function(**on_device(gpu, case), out=memory[middle])
    after = gpu.array(memory)
    compare([after[middle].copy()], expect(name, **case.kwargs))
    scribble(after[middle])
    assert_same_bits(after, before)


def test_out_may_overlap_any_input(gpu, rng):
    values = rng.integers(0, 70, (71, 70))
    for name, dtype, call in [
        ("expand", float, lambda a: (a, (70, 70))),
        ("softmax", float, lambda a: (a,)),
        ("embedding", float, lambda a: (list(range(70))[::-1], a)),
        ("index_sample", int, lambda a: (a, a)),
    ]:
        memory = gpu.tensor(values.astype(dtype))
        out = getattr(cykernels, name)(*call(memory[:-1]), out=memory[1:])
        compare([gpu.array(out)], expect(name, *call(values[:-1].astype(dtype))))


@every_kernel
def test_bad_out(gpu, name):
    case = next(case for case in samples(name, 9, tame=True) if blank_result(case).size > 1)
    good = gpu.tensor(blank_result(case))
    for error, words, out in [
        (TypeError, "dtype", good.to(gpu.torch.int8)),
        (TypeError, "detached", good.clone().requires_grad_()),
        (TypeError, "same device", good.tolist()),
        (ValueError, "shape", good[None]),
        (ValueError, "share memory", good.as_strided(good.shape, (0,) * good.ndim)),
    ]:
        with raises(error, name, "out", words):
            case.function(**on_device(gpu, case), out=out)


def test_a_result_that_is_too_large(gpu):
    for size in (2**50, 2**62, 2**70):
        with raises(MemoryError, "expand", "no room"):
            gpu.expand(np.ones(8), (size, 8))


# Ids


@pytest.mark.parametrize("width", [0, 1, 64])  # The ids are checked with narrow rows, or first.
@pytest.mark.parametrize(("dtype", "value"), [("i4", -1), ("i8", 2**62), ("u8", 2**64 - 1)])
def test_a_bad_id_leaves_out_untouched_and_the_next_call_works(
    gpu, monkeypatch, rng, width, dtype, value
):
    monkeypatch.setattr("cykernels._gpu.gather.MIN_BYTES_TO_CHECK_FIRST", 0)
    weight, ids = normal(rng, (5, width)), fortran(np.array([[0, 1, value], [5, 2, 3]], dtype))
    out = scribble(np.empty((2, 3, width), np.float32))
    for options in ({}, {"out": out}):
        with raises(IndexError, "embedding", f"ids[0, 2] is {value}, outside"):
            gpu.embedding(ids, weight, **options)
    assert_same_bits(out, scribble(out.copy()))
    check(gpu.embedding, ids % 5, weight)


def test_a_bad_index_in_the_last_tile(gpu, rng):
    x, index = normal(rng, (2, 9)), rng.integers(0, 9, (2, 1100))
    index[-1, -1] = 9
    for out in (None, np.zeros(index.shape, np.float32)):
        with raises(IndexError, "index_sample", "index[1, 1099] is 9"):
            gpu.index_sample(x, index, out=out)
    assert not out.any()


def test_on_amd_the_flag_is_read_after_waiting_for_the_stream(gpu, monkeypatch):
    from cykernels._gpu import flags

    stream = SimpleNamespace(synchronize=lambda: None)
    monkeypatch.setattr(gpu.torch.version, "hip", "7.0")
    monkeypatch.setattr(gpu.torch.cuda, "current_stream", lambda: stream)
    assert flags.mark_stream(gpu.torch.ones(1, device=gpu.device)) is stream.synchronize


def test_ids_in_a_list(gpu):
    check(gpu.embedding, 1, np.eye(2))
    check(gpu.embedding, range(2), np.eye(2))
    check(gpu.lookup_table, [[1.0], [7.0]], np.eye(2), 7)
    check(gpu.lookup_table, [[7]], np.empty((0, 2)), 7)
    for value in (2**63, 2**70):
        with raises(IndexError, "embedding", f"ids[0] is {value}"):
            gpu.embedding([value], np.eye(2))
    with raises(TypeError, "embedding", "an item of ids", "CPU"):
        gpu.embedding([gpu.tensor(np.array(0))], np.eye(2))


# Tensors and devices


@every_op
def test_an_array_on_another_device_is_refused(gpu, name):
    case = next(
        c for c in samples(name, 9, tame=True) if "softmax" not in name or "mask" in c.kwargs
    )
    case = case.given(out=blank_result(case))
    for key in case.arrays().keys() - {"x", "weight", "y"}:
        for elsewhere in (case.kwargs[key], gpu.tensor(case.kwargs[key]).to("meta")):
            with raises(TypeError, name, key, "same device"):
                case.function(**{**on_device(gpu, case), key: elsewhere})


@pytest.mark.parametrize("name", OPS)
def test_a_call_on_the_cpu_refuses_a_tensor_on_a_gpu(gpu, monkeypatch, name):
    device = gpu.device
    if device == "cpu":  # Like a GPU's tensors, those of "meta" are out of NumPy's reach.
        device = "meta"
        monkeypatch.setattr(tensors, "is_on_gpu", lambda tensor: tensor.is_meta)
    (case,) = samples(name, 1, tame=True)
    if name in DEVICE_OPS:
        case = case.given(out=blank_result(case))
    for key in case.arrays().keys() - ({"x", "weight", "y"} if name in DEVICE_OPS else set()):
        with raises(TypeError, name, key, "same device" if name in DEVICE_OPS else "no GPU kernel"):
            case.function(**{**case.kwargs, key: gpu.tensor(case.kwargs[key]).to(device)})


def test_tensors_that_are_not_dense_and_detached(gpu):
    x = gpu.tensor(np.ones((2, 2)))
    freed = x.clone()
    freed.untyped_storage().resize_(8)
    for tensor in (x.clone().requires_grad_(), x.to_sparse(), freed):
        with raises(TypeError, "softmax", " x ", "dense and detached"):
            cykernels.softmax(tensor)


def test_lazy_tensors(gpu):
    z = gpu.tensor(np.array([1 + 2j, 3 - 1j])).conj()
    assert cykernels.expand(z, 2).tolist() == [1 - 2j, 3 + 1j]
    assert cykernels.expand(z.imag, 2).tolist() == [-2, 1]
    assert cykernels.expand(gpu.tensor(np.array(5j)), 2, out=z).tolist() == [5j, 5j]
    zeros = gpu.torch._efficientzerotensor(2, device=gpu.device)
    assert cykernels.softmax(zeros).tolist() == [0.5, 0.5]
    with raises(ValueError, "softmax", "read-only"):
        cykernels.softmax(zeros, out=zeros)


def test_writing_to_out_stops_a_pending_backward_pass(gpu):
    saved = gpu.tensor(np.ones(2))
    loss = (saved.clone().requires_grad_() * saved).sum()
    cykernels.softmax(saved, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@real_gpu
@every_kernel
def test_a_call_is_queued_on_the_current_stream_of_its_device(gpu, name):
    torch, (case,) = gpu.torch, samples(name, 1, tame=True)
    gpu.device = f"cuda:{torch.cuda.device_count() - 1}"
    arguments = on_device(gpu, case)
    case.function(**arguments)  # Compiling would give the stream time to drain.
    key = "x" if "x" in arguments else "weight"
    late = torch.zeros_like(arguments[key])
    torch.cuda.synchronize(gpu.device)
    with torch.cuda.stream(torch.cuda.Stream(gpu.device)):
        torch.cuda._sleep(10**8)
        late.copy_(arguments[key])
        with torch.cuda.device(0):
            result = gpu.array(case.function(**{**arguments, key: late}))
    compare([result], expect(name, **case.kwargs))


# The programs


def test_demo_checks_the_gpu_kernels(gpu, monkeypatch, capsys):
    from cykernels import __main__ as demo

    examples = demo._examples(rows=2)
    assert demo._check_on_gpu(examples, gpu.device) == 0
    assert len(re.findall(r"^\w+ +agrees$", capsys.readouterr().out, re.MULTILINE)) == 5
    monkeypatch.setattr(cykernels.reference, "softmax", lambda x: x)
    assert demo._check_on_gpu(examples[-1:], gpu.device) == 1


def test_the_comparison_with_pytorch_runs(gpu, monkeypatch, capsys, tmp_path):
    if not (script := Path(__file__).parents[2] / "asv/compare_gpu.py").exists():
        pytest.skip("needs a clone")
    if gpu.device == "cpu":  # Compiling for the CPU would take half a minute.
        monkeypatch.setattr(gpu.torch, "compile", lambda function, **options: function)
        monkeypatch.setattr(gpu.torch.compiler, "reset", lambda: None)
    report = tmp_path / "report.json"
    runpy.run_path(script)["main"](["--device", gpu.device, "--quick", "--output", str(report)])
    results = json.loads(report.read_text())["results"]
    assert capsys.readouterr().out.count("| float32 |") == len(results) > 0
