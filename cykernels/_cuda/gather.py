"""The ops that move data, on a GPU. Those that take ids return whether one of them is bad."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import thresholds
from .arrays import DeviceArray
from .driver import Launcher, cupy
from .gather_plans import plan_check, plan_copy, plan_lookup, plan_sample
from .kernels import Launch


@functools.lru_cache(1024)
def _launcher(device: int, plan: Callable[..., Launch], *arguments: Any) -> Launcher:
    return Launcher(plan(*arguments), device)


def copy(x: DeviceArray, out: DeviceArray) -> None:
    """Broadcast `x` to `out`."""
    if out.layout.nbytes:
        launch = _launcher(x.device, plan_copy, x.layout, out.layout)
        launch(x.stream(), x.address, 0, out.address, 0)


def dense_copy(x: DeviceArray) -> DeviceArray:
    result = x.new(x.shape, x.dtype)
    copy(x, result)
    return result


def upload(values: NDArray[Any], beside: DeviceArray) -> DeviceArray:
    values = values.astype(values.dtype.newbyteorder("="), order="C", copy=False)
    result, runtime = beside.new(values.shape, values.dtype), cupy().cuda.runtime
    with cupy().cuda.Device(beside.device):
        # Pageable memory is staged before this returns, so `values` need not outlive it.
        places = result.address, values.ctypes.data, values.nbytes
        runtime.memcpyAsync(*places, runtime.memcpyHostToDevice, beside.stream())
    return result


def download(x: DeviceArray) -> NDArray[Any]:
    dense, values, runtime = dense_copy(x), np.empty(x.shape, x.dtype), cupy().cuda.runtime
    with cupy().cuda.Device(x.device):
        places = values.ctypes.data, dense.address, values.nbytes
        runtime.memcpyAsync(*places, runtime.memcpyDeviceToHost, x.stream())
        runtime.streamSynchronize(x.stream())
    return values


def look_up(
    table: DeviceArray, ids: DeviceArray, padding: int | None, out: DeviceArray, keep: bool
) -> bool:
    """With `keep`, a bad id leaves `out` as it was."""
    return _gather(plan_lookup, padding, table, ids, table.shape[0], padding, out, keep)


def index_sample(
    x: DeviceArray, index: DeviceArray, axis: int, out: DeviceArray, keep: bool
) -> bool:
    return _gather(plan_sample, axis, x, index, x.shape[axis], None, out, keep)


class _Watch:
    """Where one thread's kernels report a bad id: a flag in the host's memory."""

    def __init__(self, device: int) -> None:
        cuda = cupy().cuda
        with cuda.Device(device):
            self.flag = np.frombuffer(cuda.alloc_pinned_memory(4), np.int32, 1)
            self.side_stream = cuda.Stream(non_blocking=True, priority=-1)
            self.ids_ready = cuda.Event(disable_timing=True)
        self.address = self.flag.ctypes.data


class _Watches(threading.local):
    def __init__(self) -> None:
        self.of = functools.cache(_Watch)


_watches = _Watches()


def _gather(
    plan: Callable[..., Launch],
    option: int | None,
    x: DeviceArray,
    ids: DeviceArray,
    bound: int,
    padding: int | None,
    out: DeviceArray,
    keep: bool,
) -> bool:
    device, runtime = x.device, cupy().cuda.runtime
    if not ids.layout.size:
        return False
    if device != runtime.getDevice():  # Stream 0 means that of the current device.
        with cupy().cuda.Device(device):
            return _gather(plan, option, x, ids, bound, padding, out, keep)
    if not ids.layout.aligned:
        ids = dense_copy(ids)
    stream, watch, moved = x.stream(), _watches.of(device), out.layout.nbytes
    watch.flag[0] = 0

    def check(on: int) -> None:
        _launcher(device, plan_check, ids.layout, bound, padding)(on, ids.address, watch.address)

    def move(flag: int) -> None:
        launch = _launcher(device, plan, x.layout, ids.layout, out.layout, option)
        launch(stream, x.address, ids.address, out.address, flag)

    if keep or not moved:
        check(stream)
        runtime.streamSynchronize(stream)
        if moved and not watch.flag[0]:
            move(0)
    elif moved >= max(
        thresholds.CHECK_ASIDE_BYTES, thresholds.CHECK_ASIDE_RATIO * ids.layout.nbytes
    ):
        # Waiting for a separate check, and not for the rows, leaves the GPU with work in hand.
        side = watch.side_stream.ptr
        runtime.eventRecord(watch.ids_ready.ptr, stream)
        runtime.streamWaitEvent(side, watch.ids_ready.ptr)
        check(side)
        move(0)
        runtime.streamSynchronize(side)
    else:
        move(watch.address)
        runtime.streamSynchronize(stream)
    return bool(watch.flag[0])
