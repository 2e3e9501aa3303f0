"""Time the GPU kernels beside PyTorch, torch.compile, CuPy and a copy of as many bytes.

    python asv/compare_gpu.py [--output FILE] [--only TEXT]

A time is that of back-to-back calls between two CUDA events, divided by their number. So it
includes Python, the allocation of the result and any wait for the check of the ids. The
contenders take turns, and the median of their rounds counts.
"""

import argparse
import json
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cupy
import cupyx.scipy.special
import cykernels
import ml_dtypes
import torch

ROUNDS, ROUND_MICROSECONDS = 7, 10_000
LARGE_BYTES = 100_000_000  # Twice an H100's cache.
PEERS = ("torch", "compile", "cupy")


class Case(NamedTuple):
    inputs: tuple[torch.Tensor, ...]
    nbytes: int  # What must be read and written.
    ours: Callable
    torch: Callable
    cupy: Callable


def normal(shape, dtype):
    return torch.randn(shape, dtype=dtype, device="cuda")


def softmax(shape, axis, dtype):
    x = 3 * normal(shape, dtype)
    functions = cykernels.softmax, torch.softmax, cupyx.scipy.special.softmax
    return Case((x,), 2 * x.nbytes, *(lambda x, f=f: f(x, axis) for f in functions))


def log_softmax(shape, dtype):
    x = 3 * normal(shape, dtype)
    functions = cykernels.log_softmax, torch.log_softmax, cupyx.scipy.special.log_softmax
    return Case((x,), 2 * x.nbytes, *(lambda x, f=f: f(x, -1) for f in functions))


def embedding(count, shape, dtype):
    ids, weight = torch.randint(shape[0], (count,), device="cuda"), normal(shape, dtype)
    return Case(
        (ids, weight),
        ids.nbytes + 2 * count * weight[0].nbytes,
        cykernels.embedding,
        torch.nn.functional.embedding,
        lambda ids, weight: weight.take(ids, axis=0),
    )


def index_sample(shape, dtype):
    x, index = normal(shape, dtype), torch.randint(shape[1], shape, device="cuda")
    return Case(
        (x, index),
        index.nbytes + 2 * x.nbytes,
        cykernels.index_sample,
        lambda x, index: torch.gather(x, 1, index),
        lambda x, index: cupy.take_along_axis(x, index, 1),
    )


def expand(source, shape, dtype):
    x = normal(source, dtype)
    return Case(
        (x,),
        x.nbytes + x.expand(shape).nbytes,
        lambda x: cykernels.expand(x, shape),
        lambda x: x.expand(shape).contiguous(),
        lambda x: cupy.broadcast_to(x, shape).copy(),
    )


SOFTMAX_SHAPES = [(1048576, 32), (98304, 1024), (8192, 50257), (4096, 151936), (8, 151936)]
MAKERS = {
    **{f"softmax {b}x{n}": partial(softmax, (b, n), -1) for b, n in SOFTMAX_SHAPES},
    "softmax 16x21x512x512, axis 1": partial(softmax, (16, 21, 512, 512), 1),
    "log_softmax 8192x50257": partial(log_softmax, (8192, 50257)),
    "embedding 65536 of 50257x768": partial(embedding, 65536, (50257, 768)),
    "embedding 2M of 10Mx32": partial(embedding, 2_000_000, (10_000_000, 32)),
    "index_sample 65536x1024": partial(index_sample, (65536, 1024)),
    "expand bias 4096 to 32768x4096": partial(expand, (4096,), (32768, 4096)),
    "expand mask 32x1x1x512 to 32x16x512x512": partial(expand, (32, 1, 1, 512), (32, 16, 512, 512)),
}
DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}


def as_cupy(tensor):
    if tensor.dtype == torch.bfloat16:
        return cupy.from_dlpack(tensor.view(torch.int16)).view(ml_dtypes.bfloat16)
    return cupy.from_dlpack(tensor)


def microseconds(call, repeats):
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    call()  # So that the first timed call does not find the GPU idle when the others do not.
    start.record()
    for _ in range(repeats):
        call()
    end.record()
    end.synchronize()
    return 1000 * start.elapsed_time(end) / repeats


def race(calls):
    repeats = {
        name: max(round(ROUND_MICROSECONDS / microseconds(call, 3)), 3)
        for name, call in calls.items()
    }
    rounds = [
        {name: microseconds(calls[name], repeats[name]) for name in calls} for _ in range(ROUNDS)
    ]
    return {name: round(statistics.median(each[name] for each in rounds), 1) for name in calls}


def copy_of(nbytes):
    source = normal(nbytes // 8, torch.float32)
    return partial(torch.empty_like(source).copy_, source)


def measure(case):
    result = case.ours(*case.inputs)
    torch.testing.assert_close(
        result,
        case.torch(*case.inputs),
        rtol=max(torch.finfo(result.dtype).eps, 1e-4),
        atol=1e-30,
    )
    torch.compiler.reset()
    arrays = [as_cupy(tensor) for tensor in case.inputs]
    times = race(
        {
            "cykernels": partial(case.ours, *case.inputs),
            "cykernels_on_cupy": partial(case.ours, *arrays),
            "torch": partial(case.torch, *case.inputs),
            "compile": partial(torch.compile(case.torch, dynamic=False), *case.inputs),
            "cupy": partial(case.cupy, *arrays),
            "copy": copy_of(case.nbytes),
        }
    )
    cupy.get_default_memory_pool().free_all_blocks()
    return {"bytes": case.nbytes, "microseconds": times}


def table_row(result):
    times = result["microseconds"]
    ours = times["cykernels"]
    share = f"{times['copy'] / ours:.0%}" if result["bytes"] >= LARGE_BYTES else "–"  # noqa: RUF001
    peers = (f"{times[peer]:.0f} ({times[peer] / ours:.2f})" for peer in PEERS)
    rate = f"{result['bytes'] / ours / 1000:.0f}"
    return (
        f"| {' | '.join([result['case'], result['dtype'], f'{ours:.0f}', rate, share, *peers])} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", type=Path, help="a JSON file for the results")
    parser.add_argument("--only", default="", help="run the cases whose names contain this")
    arguments = parser.parse_args()

    print("| Case | dtype | µs | GB/s | Of a copy | PyTorch | `torch.compile` | CuPy |")
    print("| --- | --- |" + " ---: |" * 6)
    results = []
    for name, make in MAKERS.items():
        for dtype in DTYPES if arguments.only in name else ():
            results.append({"case": name, "dtype": dtype, **measure(make(DTYPES[dtype]))})
            print(table_row(results[-1]), flush=True)
    times = [result["microseconds"] for result in results]
    leads = {
        peer: round(statistics.geometric_mean(each[peer] / each["cykernels"] for each in times), 2)
        for peer in PEERS
    }
    print(f"\nGeometric mean lead: {leads}")
    if arguments.output:
        report = {
            "gpu": torch.cuda.get_device_name(),
            "cuda_driver": cupy.cuda.runtime.driverGetVersion(),
            "nvrtc": cupy.cuda.nvrtc.getVersion(),
            "versions": {each.__name__: each.__version__ for each in (cykernels, torch, cupy)},
            "geometric_mean_lead": leads,
            "results": results,
        }
        arguments.output.write_text(json.dumps(report, indent=1) + "\n")


if __name__ == "__main__":
    main()
