"""The flag by which a kernel tells the host of a bad id.

It lies in pinned memory, where a kernel can write. That saves clearing and fetching one on the GPU.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from .._inputs.arguments import Array


class Flag(NamedTuple):
    tensor: Tensor
    array: Array  # The same memory, which NumPy reads faster.


_spare: list[Flag] = []  # They are clear, and no kernel is left that could set them.


def take_flag(x: Tensor) -> Flag:
    """A clear flag, for a kernel on the device of `x`."""
    try:
        return _spare.pop()
    except IndexError:
        tensor = torch.zeros(1, dtype=torch.int32, device="cpu", pin_memory=x.is_cuda)
        return Flag(tensor, tensor.numpy())


def mark_stream(x: Tensor) -> Callable[[], None]:
    """A function that waits until the host can see what the kernels launched so far have set."""
    # On AMD's GPUs, a plain event need not make a kernel's writes visible to the host, but waiting
    # for the stream does. See "Coherence control" in HIP's manual.
    if torch.version.hip:
        marker = torch.cuda.current_stream()
    else:
        marker = torch.get_device_module(x.device).Event()
        marker.record()
    wait: Callable[[], None] = marker.synchronize
    return wait


def release_flag(flag: Flag) -> None:
    """Keep a flag for a later call. It must be clear, and its kernel finished."""
    _spare.append(flag)
