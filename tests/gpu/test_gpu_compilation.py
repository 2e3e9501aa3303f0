"""Compile what the public functions would launch, for real GPUs and with none present."""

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

# Each call gets a function that makes a tensor of zeros from a dtype's name and a shape.
ALIGNED = {
    "embedding": lambda t: ck.embedding(t("int64", 9), t("float32", 5, 300), 2),
    "narrow embedding": lambda t: ck.lookup_table_v2(t("int32", 9, 3), t("bfloat16", 5, 8)),
    "converted": lambda t: ck.embedding(t("uint8", 9), t("bfloat16", 5, 40), dtype=np.float32),
    "index_sample": lambda t: ck.index_sample(t("float32", 3, 7), t("int64", 3, 1000)),
    "expand": lambda t: ck.expand(t("bool", 3, 1, 512), (3, 5, 512)),
    "short rows": lambda t: ck.softmax(t("float32", 99, 12)),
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
    "odd start": lambda t: ck.expand(t("float32", 65)[1:], 64),
    "scalar": lambda t: ck.softmax(t("bool")),
    "odd leading axis": lambda t: ck.softmax(t("float32", 3, 21, 33), 1),
    "scattered axes": lambda t: ck.softmax(t("int8", 3, 5, 7, 9), (1, 3)),
}


@pytest.fixture(params=TARGETS)
def compile_call(request, monkeypatch):
    """Return a function that makes a call, and gives the kernels in place of launching them."""
    if os.environ.get("TRITON_INTERPRET") == "1":
        pytest.skip("needs TRITON_INTERPRET unset")
    import torch
    import triton
    from triton.backends.compiler import GPUTarget

    driver = SimpleNamespace(
        get_current_target=lambda: GPUTarget(*TARGETS[request.param]),
        get_current_device=lambda: request.param,  # Triton keeps each device's kernels apart.
        get_current_stream=lambda device: None,
    )
    run, kernels = triton.JITFunction.run, []

    def compile_only(function, *args, warmup, **kwargs):
        kernels.append(run(function, *args, warmup=True, **kwargs))

    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setattr(triton.JITFunction, "run", compile_only)
    monkeypatch.setattr(tensors, "is_on_gpu", lambda tensor: True)

    def compile_call(call):
        call(lambda dtype, *shape: torch.zeros(shape, dtype=getattr(torch, dtype)))
        for kernel in kernels:
            assert_offsets_have_64_bits(kernel.asm["ttir"])
            assert kernel.metadata.num_warps * kernel.metadata.target.warp_size <= 1024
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


@pytest.mark.parametrize("compile_call", ["sm_80", "sm_90"], indirect=True)
def test_scaling_is_not_fused_with_subtracting_the_maximum(compile_call):
    # With one column, no mask stands between the two.
    (code,) = compile_call(lambda t: ck.softmax(t("float32", 9, 1), scale=0.3))
    assert not re.search(r"fma\.rn\.f32", code)
