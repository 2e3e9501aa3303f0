"""Tensors of PyTorch, JAX and Paddle, safetensors files and a tokeniser: `pytest -m peers`."""

import json
import sys
import tracemalloc

import numpy as np
import pytest
from arrays import normal
from cases import OPS, samples
from harness import assert_same_bits, python, raises, run
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal

import cykernels as ck

# The default run must not load these libraries, with their threads and their OpenMP.
pytestmark = pytest.mark.peers


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def paddle():
    return pytest.importorskip("paddle")


@pytest.fixture(params=["torch", "jax"])
def to_bfloat16(request):
    """Makes a library's bfloat16 tensor from an array."""
    library = pytest.importorskip(request.param)
    if request.param == "torch":
        return lambda a: library.tensor(a.astype(np.float32)).bfloat16()
    return lambda a: library.numpy.asarray(a.astype(bfloat16))


def float_arguments(name):
    """Yield a call and the name of a float array that it only reads."""
    for case in samples(name, 3, tame=True):
        for key, value in case.arrays().items():
            if (value.dtype.kind == "f" or value.dtype == bfloat16) and not case.is_updated(key):
                with np.errstate(all="ignore"):
                    value = np.nan_to_num(value.astype(bfloat16).astype(np.float32))
                yield case.given(**{key: np.asarray(value)}), key


def assert_same_results(case, key, tensor, array):
    got, want = (run(case.function, **case.given(**{key: x}).kwargs) for x in (tensor, array))
    for parts in zip(got, want, strict=True):
        assert_same_bits(*parts)


@pytest.mark.parametrize("name", OPS)
def test_bfloat16_on_every_op(to_bfloat16, name):
    for case, key in float_arguments(name):
        value = case.kwargs[key]
        assert_same_results(case, key, to_bfloat16(value), value.astype(bfloat16))


@pytest.mark.parametrize("name", OPS)
def test_a_lazy_sign_on_every_op(torch, name):
    for case, key in float_arguments(name):
        value = torch.tensor(case.kwargs[key])
        lazy = torch.complex(value, -value).conj().imag
        assert lazy.is_neg()
        assert_same_results(case, key, lazy, case.kwargs[key])


def test_other_lazy_tensors(torch):
    z = torch.tensor([1 + 2j, 3 - 1j]).conj()
    assert_allclose(ck.softmax(z.imag), [0.047, 0.953], atol=1e-3)
    assert_allclose(ck.softmax([z.imag]), [[0.047, 0.953]], atol=1e-3)
    assert_array_equal(ck.expand(z, 2), [1 - 2j, 3 + 1j])
    assert_array_equal(ck.expand(torch._efficientzerotensor(100), 100), 0)
    with raises(ValueError, "embedding_update", "read-only"):
        ck.embedding_update(z.imag, [1.0], [0], scale=1)


def test_a_lookup_in_a_bfloat16_tensor_allocates_only_its_result(to_bfloat16, rng):
    table, ids = to_bfloat16(normal(rng, (20_000, 256))), rng.integers(0, 20_000, 100)
    address = table.data_ptr() if hasattr(table, "data_ptr") else table.unsafe_buffer_pointer()
    assert ck.LoDTensor(table, []).data.ctypes.data == address  # So the library made no copy.
    tracemalloc.start()
    try:
        rows = ck.embedding(ids, table)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert rows.dtype == bfloat16
    assert rows.nbytes <= peak < rows.nbytes + 4096


def test_bfloat16_of_any_layout_and_in_a_list(torch, rng):
    table = torch.tensor(normal(rng, (6, 8))).bfloat16().T[::2]
    want = table.float().numpy().astype(bfloat16)
    assert_same_bits(ck.embedding(range(4), table), want)
    assert_same_bits(ck.embedding(range(4), list(table)), want)


def test_bfloat16_without_ml_dtypes(torch, monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with raises(TypeError, "softmax", "import x", "bfloat16", "install ml_dtypes"):
        ck.softmax(torch.ones(3, dtype=torch.bfloat16))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_tensor_is_updated_in_place(torch, dtype):
    table = torch.ones((2, 2), dtype=getattr(torch, dtype))
    ck.embedding_update(table, [[1.0, 2.0]], [1], scale=1)
    assert table.tolist() == [[1, 1], [2, 3]]


def test_a_tensor_can_still_be_resized(torch):
    x = torch.ones(2)
    ck.softmax(x)
    assert x.resize_(1000).shape == (1000,)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_tensors_that_require_grad(torch, dtype):
    x = torch.ones(3, dtype=getattr(torch, dtype), requires_grad=True)
    for value in (x, [x, x], ([x], [x])):
        with raises(TypeError, "logsumexp", " x ", "detach"):
            ck.logsumexp(value)
    with raises(TypeError, "embedding_bag", "per_sample_weights", "detach"):
        ck.embedding_bag([[0, 0, 0]], [[1.0]], per_sample_weights=[x])


def test_a_list_of_paddles_parameters(paddle):
    row = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
    assert_array_equal(ck.embedding([1, 0], [row, 2 * row]), [[2, 4], [1, 2]])
    assert not row.stop_gradient


def test_a_bool_tensor_is_an_integer_as_it_is_to_python(torch):
    assert_array_equal(ck.softmax(np.eye(2, 3), torch.tensor(False)), ck.softmax(np.eye(2, 3), 0))


def test_tensors_without_dense_memory_on_the_cpu(torch):
    for x in (torch.ones(2, device="meta"), torch.ones(2).to_sparse()):
        with raises(TypeError, "softmax", "import x", "dense", "CPU"):
            ck.softmax(x)


@pytest.mark.parametrize("library", ["torch", "paddle"])
@pytest.mark.parametrize("name", ["softmax", "log_softmax", "embedding", "embedding_bag"])
def test_another_librarys_dtype_is_refused(library, name):
    dtype, (case,) = pytest.importorskip(library).float32, samples(name, 1, tame=True)
    with raises(TypeError, name, "a NumPy dtype", "numpy.float32"):
        case.function(**case.given(dtype=dtype).kwargs)


@pytest.mark.parametrize(
    ("library", "constructor"),
    [("torch", "tensor"), ("paddle", "to_tensor"), ("jax.numpy", "array")],
)
def test_tensors_as_shapes_and_numbers(library, constructor):
    tensor = getattr(pytest.importorskip(library), constructor)
    for function in (ck.expand, ck.expand_as_v2):
        assert_array_equal(function([1.0, 2.0], tensor([2, 2])), [[1, 2], [1, 2]])
    assert_array_equal(ck.expand_grad(np.ones((2, 2)), tensor([1, 2])), [[2, 2]])
    assert_array_equal(ck.expand([1.0], tensor(2)), [1, 1])
    x = np.eye(2, 3)
    assert_array_equal(ck.softmax(x, tensor(0), scale=tensor(0.5)), ck.softmax(x, 0, scale=0.5))
    for axis in (tensor(0.5), tensor([0, 1])):
        with raises(TypeError, "softmax", "axis"):
            ck.softmax(x, axis)
    with raises(TypeError, "expand", "shape[0]", "integer"):
        ck.expand([1.0], tensor([2.5, 2.0]))


def test_paddles_bfloat16_is_never_read_as_integers(paddle):
    x = paddle.to_tensor([1.0, 2.0]).astype("bfloat16")
    for value in (x, [x, x], [[x[0], x[1]]]):
        with raises(TypeError, "softmax", " x ", "dtype"):
            ck.softmax(value)
    assert_array_equal(ck.softmax([0, 1], scale=x[1]), ck.softmax([0, 2]))


def test_a_sharded_jax_array():
    pytest.importorskip("jax")
    code = """
        import jax, numpy as np, cykernels as ck
        from jax.sharding import Mesh, NamedSharding, PartitionSpec
        halves = NamedSharding(Mesh(np.array(jax.devices()), ("rows",)), PartitionSpec("rows"))
        table = jax.device_put(np.arange(4.0), halves)
        print(len(table.devices()), ck.embedding([3, 0], table).tolist())
    """
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2", "JAX_PLATFORMS": "cpu"}
    assert python(code, **flags) == "2 [3.0, 0.0]"


def test_a_jax_array_is_not_updated():
    table = pytest.importorskip("jax.numpy").ones((2, 2))
    with raises(ValueError, "embedding_update", "read-only"):
        ck.embedding_update(table, [[1.0, 2.0]], [1], scale=1)


@pytest.mark.parametrize("framework", ["numpy", "pt"])
def test_a_bfloat16_table_in_a_safetensors_file(torch, rng, tmp_path, framework):
    safetensors, files = (
        pytest.importorskip("safetensors"),
        pytest.importorskip("safetensors.torch"),
    )
    table = torch.tensor(normal(rng, (50, 8))).bfloat16()
    files.save_file({"table": table}, tmp_path / "model.safetensors")
    with safetensors.safe_open(tmp_path / "model.safetensors", framework) as file:
        rows = ck.embedding([7, 3], file.get_tensor("table"), dtype=np.float32)
    assert_array_equal(rows, table[[7, 3]].float().numpy(), strict=True)


@pytest.mark.parametrize("convert", [list, np.array, "torch"])
def test_a_tokenizers_attention_mask(torch, rng, convert):
    tokenizers = pytest.importorskip("tokenizers", minversion="1")
    model = {"type": "WordLevel", "vocab": {"pad": 0, "a": 1, "b": 2}, "unk_token": "pad"}
    settings = {"version": "1.0", "model": model, "pre_tokenizer": {"type": "Whitespace"}}
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(settings))
    texts = tokenizer.compile().encode_batch(["a b a b b", "b"], padding=tokenizers.Padding())
    table = normal(rng, (3, 8))
    convert = torch.tensor if convert == "torch" else convert
    ids, mask = convert([t.ids for t in texts]), convert([t.attention_mask for t in texts])
    want = [(2 * table[1] + 3 * table[2]) / 5, table[2]]
    assert_allclose(ck.embedding_bag(ids, table, mask=mask), want, atol=1e-6)


def freed(tensor):
    tensor.untyped_storage().resize_(4)
    return tensor


@pytest.mark.filterwarnings("ignore:.*prototype stage")
@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda torch, x: torch.masked.masked_tensor(x, x > 0),
        lambda torch, x: torch._to_functional_tensor(x),
        lambda torch, x: torch._subclasses.FakeTensorMode().from_tensor(x),
        lambda torch, x: freed(x),
    ],
    ids=["masked", "functional", "fake", "freed"],
)
def test_a_tensor_without_memory_of_its_own(torch, wrap, start):
    x = wrap(torch, torch.ones(1001)[start:])
    for value in (x, [x]):
        with raises(TypeError, "softmax", " x ", "no memory"):
            ck.softmax(value)
    with raises(TypeError, "embedding_update", "weight", "no memory"):
        ck.embedding_update(x, [1.0], [0], scale=1)


def test_slices_of_wrappers_and_of_zeros(torch):
    with raises(TypeError, "softmax", "no memory"):
        ck.softmax(torch._to_functional_tensor(torch.ones(1000))[1:])
    assert_array_equal(ck.expand(torch._efficientzerotensor(100)[1:], 99), 0)
    with raises(TypeError, "softmax", "scale"):
        ck.softmax([1.0], scale=torch.ones((), device="meta"))


def test_a_distributed_tensor(torch, tmp_path):
    printed = python(
        f"""
        import torch, torch.distributed as dist, cykernels as ck
        from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh
        dist.init_process_group("gloo", {(tmp_path / "store").as_uri()!r}, rank=0, world_size=1)
        x = distribute_tensor(torch.ones(4, 1000), init_device_mesh("cpu", (1,)), [Shard(0)])
        for each in (x, x[:, 1:]):
            try:
                ck.softmax(each)
            except TypeError as error:
                print("no memory" in str(error))
        dist.destroy_process_group()
    """,
        GLOO_SOCKET_IFNAME="lo",
    )
    assert printed.split() == ["True", "True"]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("rows", [2, 1000])
@pytest.mark.parametrize("op", [ck.embedding_update, ck.embedding_bag_update])
def test_an_update_stops_a_pending_backward_pass(torch, op, rows, dtype):
    table = torch.ones((rows, 2), dtype=getattr(torch, dtype), requires_grad=True)
    loss, ids = (table * table).sum(), np.array([1] if op is ck.embedding_update else [[1]])
    with raises(IndexError, op.__name__):
        op(table.detach(), [[1.0, 2.0]], -ids, scale=1)
    loss.backward(retain_graph=True)
    op(table.detach(), [[1.0, 2.0]], ids, scale=1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_an_update_raises_the_version_of_paddles_tensor(paddle):
    table = paddle.ones([2])
    before = table.inplace_version
    ck.embedding_update(table, [1.0], [1], scale=1)
    assert (table.tolist(), table.inplace_version) == ([1, 2], before + 1)


@pytest.mark.parametrize("order", ["ours, theirs", "theirs, ours"])
def test_pytorchs_threads_beside_ours(torch, order):
    printed = python(f"""
        import time, numpy as np

        def ours():
            import cykernels
            cykernels.set_num_threads(2)
            return cykernels.softmax(np.ones((50_000, 128)))[-1, -1] == 1 / 128

        def theirs():
            import torch
            torch.set_num_threads(2)
            return torch.ones(50_000, 128).softmax(1)[-1, -1].item() == 1 / 128

        for call in 2 * [{order}]:
            print(call())
            time.sleep(0.3)  # LLVM's threads fall asleep, which is where two copies collide.
    """)
    assert printed.split() == ["True"] * 4


def test_unpickling_leaves_a_tensor_in_shared_memory_as_it_is(torch):
    optimizer = ck.optim.SGD(torch.zeros(2).share_memory_(), 1)
    optimizer.__setstate__(optimizer.state_dict() | {"weight": np.ones(2)})
    assert optimizer.weight.tolist() == [0, 0]
