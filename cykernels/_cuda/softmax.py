"""Softmax and log_softmax on a GPU."""

import functools

import numpy as np

from .arrays import DeviceArray, Layout
from .driver import Launcher, chip_of
from .gather import dense_copy
from .softmax_plans import Options, plan_softmax

_BYTE = np.dtype(np.uint8)


@functools.lru_cache(1024)
def _prepared(
    device: int, x: Layout, mask: Layout | None, out: Layout, options: Options
) -> tuple[list[Launcher], int]:
    plan = plan_softmax(chip_of(device), x, mask, out, options)
    return [Launcher(launch, device) for launch in plan.launches], plan.scratch_bytes


def softmax(x: DeviceArray, mask: DeviceArray | None, options: Options, out: DeviceArray) -> None:
    if not x.layout.size:
        return
    if not x.layout.aligned:
        x = dense_copy(x)
    if mask and not mask.layout.aligned:
        mask = dense_copy(mask)
    mask_layout, mask_address = (mask.layout, mask.address) if mask else (None, 0)
    launchers, scratch_bytes = _prepared(x.device, x.layout, mask_layout, out.layout, options)
    # Both libraries reuse freed memory only later in the same stream, so this may go at return.
    scratch = x.new((scratch_bytes,), _BYTE) if scratch_bytes else None
    stream = x.stream()
    for launch in launchers:
        launch(stream, x.address, mask_address, out.address, scratch.address if scratch else 0)
