"""Every GPU kernel compiles, as the launchers would ask for it. This needs NVRTC but no GPU."""

import contextlib
import math
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

from cykernels._cuda import kernels
from cykernels._cuda.arrays import Layout, dense_layout
from cykernels._cuda.gather_plans import plan_check, plan_copy, plan_lookup, plan_sample
from cykernels._cuda.softmax_plans import Options, plan_softmax

CHIPS = [kernels.Chip(75, 64 << 10), kernels.Chip(80, 163 << 10), kernels.Chip(90, 227 << 10)]


def dense(shape, dtype, misalignment=0):
    return dense_layout(shape, np.dtype(dtype), misalignment)


def launches(chip):
    for ids in ("u1", "i4", "u8", bfloat16):
        yield plan_check(dense((9,), ids), 5, None)
        yield plan_lookup(dense((5, 768), "f4"), dense((9,), ids), dense((9, 768), "f4"), 0)
    for dtype, width in [("u1", 4099), ("f2", 64), ("f4", 1024), ("f8", 3), ("c16", 8)]:
        out = dense((7, width), dtype)
        yield plan_sample(dense((7, 5), dtype), dense((7, width), "i8"), out, 1)
        yield plan_copy(dense((7, 1), dtype), out)
        yield plan_copy(out, Layout(out.shape, (out.dtype.itemsize, 128), out.dtype, 0))

    shapes = [(9, 5), (9, 1024), (9, 9001), (9, 151936), (1, 10**7), (2, 21, 64), (2, 9000, 5)]
    for shape in shapes:
        for x, mask, out, log in [
            (dense(shape, "f4"), None, "f4", False),
            (dense(shape, bfloat16), None, bfloat16, True),
            (dense(shape, "f2", 2), dense(shape[-1:], "?"), "f2", False),
            (dense(shape, "i2"), dense(shape, "f2"), "f8", True),
        ]:
            clip, scale, causal = (9.0, 0.5, len(shape) == 2) if mask else (math.inf, 1.0, False)
            options = Options(0b10, log, clip, scale, causal, wide=out == "f8")
            yield from plan_softmax(chip, x, mask, dense(shape, out), options).launches


def test_the_launches_cover_every_kernel():
    files = {path.stem for path in Path(kernels.__file__).parent.glob("*.cu")}
    assert {launch.kernel for launch in launches(CHIPS[-1])} == files


@pytest.mark.nvrtc
@pytest.mark.parametrize("chip", CHIPS, ids=lambda chip: f"sm_{chip.capability}")
def test_kernels_compile(chip):
    from cupy.cuda import nvrtc

    added_by_cupy = ["-ftz=true", "-default-device", f"-arch=sm_{chip.capability}"]
    for launch in launches(chip):
        program = nvrtc.createProgram(launch.source(), f"{launch.kernel}.cu", [], [])
        with contextlib.suppress(nvrtc.NVRTCError):  # The log says more.
            nvrtc.compileProgram(program, [*kernels.COMPILER_OPTIONS, *added_by_cupy])
        assert not nvrtc.getProgramLog(program), launch.constants
        assert launch.kernel.encode() in nvrtc.getCUBIN(program)
        nvrtc.destroyProgram(program)
