"""Compile what the public functions would launch, for real GPUs and with none present."""

import functools
import os
import re
from types import SimpleNamespace

import numpy as np
import pytest

import cykernels as ck
from cykernels._inputs import tensors

pytestmark = pytest.mark.compilation

TARGETS = {"sm_80": ("cuda", 80, 32), "sm_90": ("cuda", 90, 32), "gfx942": ("hip", "gfx942", 64)}
VECTOR_LOAD = r"ld\.global\S*\.(v4\.b32|v2\.b64)|(global|buffer)_load_dwordx4"
VECTOR_STORE = r"st\.global\S*\.(v4\.b32|v2\.b64)|(global|buffer)_store_dwordx4"

# Each call gets a function that makes a tensor from a dtype's name and a shape.
ALIGNED = {
    "embedding": lambda t: ck.embedding(t("int64", 9), t("float32", 5, 300), 2),
    "narrow embedding": lambda t: ck.lookup_table_v2(t("int32", 9, 3), t("bfloat16", 5, 8)),
    "many narrow rows": lambda t: ck.embedding(t("int64", 2**20), t("float32", 5, 32)),
    "converted": lambda t: ck.embedding(t("uint8", 9), t("bfloat16", 5, 40), dtype=np.float32),
    "index_sample": lambda t: ck.index_sample(t("float32", 3, 7), t("int64", 3, 1000)),
    "expand": lambda t: ck.expand(t("bool", 3, 1, 512), (3, 5, 512)),
    "short rows": lambda t: ck.softmax(t("float32", 99, 12)),
    "many short rows": lambda t: ck.softmax(t("float32", 9999, 12)),
    "attention": lambda t: ck.softmax(
        t("bfloat16", 2, 3, 9, 200), mask=t("bool", 2, 1, 1, 200), causal=True, clip=5
    ),
    "largest tile": lambda t: ck.log_softmax(t("float64", 3, 8192), mask=t("float16", 8192)),
    "leading axis": lambda t: ck.softmax(t("float16", 3, 21, 40), 1),
    "long leading axis": lambda t: ck.log_softmax(t("float32", 5000, 20), 0),
    "many long rows": lambda t: ck.log_softmax(t("float16", 256, 16392), causal=True),
    "few long odd rows": lambda t: ck.softmax(t("bfloat16", 3, 50257)),
}
UNALIGNED = {
    "odd width": lambda t: ck.embedding(t("int64", 1), t("float32", 5, 301)),
    "checked first": lambda t: ck.embedding(t("int64", 9), t("int8", 5, 3), out=t("int8", 9, 3)),
    "odd start": lambda t: ck.expand(t("float32", 65)[1:], 64),
    "scalar": lambda t: ck.softmax(t("bool")),
    "odd leading axis": lambda t: ck.softmax(t("float32", 3, 21, 33), 1),
    "scattered axes": lambda t: ck.softmax(t("int8", 3, 5, 7, 9), (1, 3)),
}


def without_a_gpu(monkeypatch, target):
    """Calls compile for `target` and launch nothing. Returns the list that gets their kernels."""
    if os.environ.get("TRITON_INTERPRET") == "1":
        pytest.skip("needs TRITON_INTERPRET unset")
    import triton
    from triton.backends.compiler import GPUTarget

    device = object()  # Triton keeps each device's kernels apart, so this one starts with none.
    driver = SimpleNamespace(
        get_current_target=lambda: GPUTarget(*TARGETS[target]),
        get_current_device=lambda: device,
        get_current_stream=lambda device: None,
    )
    run, kernels = triton.JITFunction.run, []

    def compile_only(function, *args, warmup, **kwargs):
        kernels.append(run(function, *args, warmup=True, **kwargs))

    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setattr(triton.JITFunction, "run", compile_only)
    monkeypatch.setattr(tensors, "is_on_gpu", lambda tensor: True)
    monkeypatch.setattr("cykernels._gpu.flags._spare", [])
    return kernels


def blank(dtype, *shape):
    """No kernel runs, so its pages are never touched."""
    import torch

    return torch.empty(shape, dtype=getattr(torch, dtype))


@pytest.fixture(params=TARGETS)
def compile_call(request, monkeypatch):
    """Return a function that makes a call, and gives the code of its kernels."""
    kernels = without_a_gpu(monkeypatch, request.param)

    def compile_call(call):
        call(blank)
        for kernel in kernels:
            assert_offsets_have_64_bits(kernel.asm["ttir"])
            assert kernel.metadata.num_warps * kernel.metadata.target.warp_size <= 1024
            assert not kernel.metadata.enable_fp_fusion  # or a scaled maximum might not cancel
            assert kernel.metadata.shared <= 64 << 10  # All that gfx942 has.
        return [kernel.asm.get("ptx") or kernel.asm["amdgcn"] for kernel in kernels]

    return compile_call


def assert_offsets_have_64_bits(ir):
    offsets = re.findall(r"tt\.addptr .*, \S*(i\d\d)>? loc", ir)
    assert set(offsets) <= {"i64"}
    assert len(offsets) == ir.count("tt.addptr")
    assert not re.search(r"arith\.(muli|addi|shli) .*i32>? loc", ir)


@pytest.mark.parametrize("name", ALIGNED)
def test_aligned_tensors_move_16_bytes_at_a_time(compile_call, name):
    code = compile_call(ALIGNED[name])[-1]
    assert re.search(VECTOR_LOAD, code)
    assert re.search(VECTOR_STORE, code)


@pytest.mark.parametrize("name", UNALIGNED)
def test_unaligned_tensors_are_not_read_as_vectors(compile_call, name):
    assert not re.search(VECTOR_LOAD, compile_call(UNALIGNED[name])[-1])


# How many kernels a program whose sizes vary has to compile


@pytest.fixture
def distinct_kernels(monkeypatch):
    """The set that gets the key of each kernel that Triton is about to compile."""
    without_a_gpu(monkeypatch, "sm_90")
    import triton

    keys = set()

    def note_and_skip(*, fn, key, compile, **_):
        keys.add((fn.name, key))
        fn.jit_function.device_caches[compile["device"]][0][key] = "compiled"  # or it is slow
        return True

    monkeypatch.setattr(triton.knobs.runtime, "jit_cache_hook", note_and_skip)
    return keys


both_dtypes = pytest.mark.parametrize("dtype", ["float32", "bfloat16"])


@both_dtypes
@pytest.mark.parametrize("width", [32, 301, 4096])
@pytest.mark.parametrize("into_out", [False, True])
def test_embedding_of_1_to_512_ids(distinct_kernels, dtype, width, into_out):
    table, tokens = blank(dtype, 1000, width), blank("int64", 1024)
    for n in range(1, 513):
        ck.embedding(tokens[n : 2 * n], table, out=blank(dtype, n, width) if into_out else None)
    assert 0 < len(distinct_kernels) <= 4


@both_dtypes
@pytest.mark.parametrize("n_heads", [1, 12, 64])
def test_a_causal_softmax_that_grows_to_4096(distinct_kernels, dtype, n_heads):
    for n in range(1, 4097):
        scores = blank(dtype, n_heads, n, n)
        ck.softmax(scores, scale=0.125, causal=True, out=scores)
    assert 0 < len(distinct_kernels) <= 8


@both_dtypes
@pytest.mark.parametrize(("batch", "n_words"), [(1, 50257), (16, 151936)])
def test_a_decoding_loop(distinct_kernels, dtype, batch, n_words):
    table, tokens = blank(dtype, n_words, 768), blank("int64", batch, 4096)
    for n in range(1, 4097):
        ck.embedding(tokens[:, n - 1 : n], table)
        ck.softmax(blank(dtype, batch, 32, 1, n), scale=0.125, causal=True)
        ck.softmax(blank(dtype, batch, n_words))
    assert 0 < len(distinct_kernels) <= 8


GROWING = {
    "index_sample": lambda n: ck.index_sample(blank("float32", 8, 3 * n), blank("int64", 8, n)),
    "expand": lambda n: ck.expand(blank("bool", 8, 1, n), (8, 12, n)),
    "vocabulary": lambda n: ck.log_softmax(blank("float32", n, 50257)),
}


@pytest.mark.parametrize("name", GROWING)
def test_other_calls_that_grow(distinct_kernels, name):
    for n in range(1, 2049):
        GROWING[name](n)
    assert 0 < len(distinct_kernels) <= 4


@pytest.mark.parametrize("name", ["embedding", "index_sample", "expand", "short rows"])
def test_the_hosts_part_of_a_small_call_is_one_launch(monkeypatch, benchmark, name):
    """With --benchmark-enable, this times all that the host does before the driver's launch."""
    kernels, made = without_a_gpu(monkeypatch, "sm_90"), functools.cache(blank)
    ALIGNED[name](made)
    assert len(kernels) == 1
    benchmark(ALIGNED[name], made)
