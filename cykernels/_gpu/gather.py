"""The kernel of the ops that only move data: result[place] = x[place, ids[place]].

They differ in their strides, which are 0 along the axes that a tensor does not depend on.
"""

import functools
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from .._inputs.id_arrays import report_bad_id
from . import tiles
from .tiles import Sizes, convert, item, locate

_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
# With this many bytes of result for each id, it costs little to read the ids twice.
_MIN_BYTES_TO_CHECK_FIRST = 128


class Ids(NamedTuple):
    op: str
    name: str
    tensor: Tensor
    strides: Sizes  # Along the result's axes.
    bound: int
    step: int  # The stride of x along the axis that they index.
    padding: int | None = None


def gather_checked(x: Tensor, strides: Sizes, ids: Ids, result: Tensor, is_out: bool) -> None:
    """Like `gather`, but a bad id is an IndexError, before anything is written if `is_out`."""
    if ids.padding is not None and ids.padding < 0 and not ids.tensor.dtype.is_signed:
        ids = ids._replace(padding=None)  # A huge uint64 would wrap round to it.
    # A kernel can write to pinned memory, which saves clearing and fetching a flag on the GPU.
    flag = torch.zeros(1, dtype=torch.int32, device="cpu", pin_memory=x.is_cuda)
    checks_first = (
        is_out
        or not result.numel()
        or result.nbytes >= _MIN_BYTES_TO_CHECK_FIRST * ids.tensor.numel()
    )
    with torch.cuda.device_of(x):
        if checks_first:
            _check(ids, flag)
        else:
            gather(x, strides, result, ids, flag)
        checked = torch.get_device_module(x.device).Event()
        checked.record()
        if checks_first and not is_out:  # The call then returns while the rows are still moving.
            gather(x, strides, result, ids)
        checked.synchronize()
    if flag.item():
        report_bad_id(ids.op, ids.name, ids.tensor.cpu().numpy(), ids.bound, ids.padding)
    if is_out:
        gather(x, strides, result, ids)


def gather(
    x: Tensor, strides: Sizes, result: Tensor, ids: Ids | None = None, flag: Tensor | None = None
) -> None:
    """Fill `result`, along whose axes `x` has `strides`. A bad id gives zeros, and sets `flag`."""
    if not result.numel():
        return
    if x.dtype is torch.complex128:  # Triton has no type of 16 bytes.
        x, result = torch.view_as_real(x), torch.view_as_real(result)
        strides = (*(2 * stride for stride in strides), 1)
        ids = ids and ids._replace(strides=(*ids.strides, 0), step=2 * ids.step)
    if x.dtype is result.dtype:
        x, result = x.view(_INTEGERS[x.itemsize]), result.view(_INTEGERS[x.itemsize])
    with torch.cuda.device_of(x):
        _launch(result.shape, x, strides, result, result.stride(), ids, flag)


def _check(ids: Ids, flag: Tensor) -> None:
    if ids.tensor.numel():
        strides, unused = ids.tensor.stride(), (0,) * ids.tensor.ndim
        shape = tuple([n if step else 1 for n, step in zip(ids.tensor.shape, strides, strict=True)])
        _launch(shape, None, unused, None, unused, ids._replace(strides=strides), flag)


def _launch(
    shape: Sizes,
    x: Tensor | None,
    x_strides: Sizes,
    result: Tensor | None,
    result_strides: Sizes,
    ids: Ids | None,
    flag: Tensor | None,
) -> None:
    itemsizes = tuple([each.itemsize for each in (x, result) if each is not None]) or (4,)
    ids_strides, step = (ids.strides, ids.step) if ids else ((0,) * len(shape), 0)
    grid, layout = _plan(shape, (x_strides, result_strides, ids_strides), step, itemsizes)
    picks = (ids.tensor, flag, ids.bound, ids.padding) if ids else (None,) * 4
    # There is nothing to fuse, but Triton 3.9 warns if that is left to its default.
    _gather_tile[grid](x, result, *picks, *layout, num_warps=tiles.WARPS, enable_fp_fusion=False)


@functools.lru_cache(maxsize=1024)
def _plan(
    shape: Sizes, strides: tuple[Sizes, ...], step: int, itemsizes: Sizes
) -> tuple[Sizes, tuple[Any, ...]]:
    """The grid, and the kernel's arguments from `sizes` on. The last axis gives the columns."""
    sizes, merged = tiles.merge_axes(range(len(shape)), shape, strides)
    rows = tiles.Axes(sizes[:-1] or [1], [each[:-1] or [0] for each in merged])
    cols = tiles.Axes(sizes[-1:], [each[-1:] for each in merged])
    vector = tiles.VECTOR_BYTES // min(itemsizes)
    # Where the elements are not in runs, each needs a pointer, and so the tile must be smaller.
    in_runs = sizes[-1] >= vector and not cols.strides[2][0]
    tile_size = tiles.TILE_BYTES // (max(itemsizes) if in_runs else 8)
    tile_cols = min(triton.next_power_of_2(sizes[-1]), tile_size)
    tile_rows = tile_size // tile_cols
    across = triton.cdiv(sizes[-1], tile_cols)
    grid = (triton.cdiv(rows.size, tile_rows) * across,)
    tile = tiles.Tile(*map(tl.constexpr, (tile_rows, tile_cols, len(rows.sizes))))
    layout = tiles.sizes_and_strides(rows, cols, vector)
    return grid, (*layout, tiles.factored([step], vector), tile, across)


@triton.jit(do_not_specialize=["bound", "padding"])
def _gather_tile(
    x: tl.tensor,
    result: tl.tensor,
    ids: tl.tensor,
    flag: tl.tensor,
    bound: tl.tensor,
    padding: tl.tensor,
    sizes: tl.tuple,
    x_strides: tl.tuple,
    result_strides: tl.tuple,
    ids_strides: tl.tuple,
    step: tl.tuple,
    tile: tl.tuple,
    tiles_across: tl.tensor,
) -> None:
    """Without `ids` it only copies, and without `x` it only checks the ids."""
    program = tl.program_id(0)
    rows = (program // tiles_across).to(tl.int64) * tile.rows + tl.arange(0, tile.rows)[:, None]
    start = (program % tiles_across).to(tl.int64) * tile.cols
    if ids is not None:
        pointers, wanted = locate(ids, ids_strides, sizes, tile, rows, start)
        picks = tl.load(pointers, wanted, other=0).to(tl.int64)
        if padding is not None:
            wanted &= picks != padding
        in_range = (picks >= 0) & (picks < bound)
        if flag is not None:
            tl.store(flag, 1, tl.max((wanted & ~in_range).to(tl.int32)) > 0)
    if x is not None:
        sources, readable = locate(x, x_strides, sizes, tile, rows, start)
        if ids is not None:
            sources += picks * item(step, 0)
            readable &= wanted & in_range
        values = convert(tl.load(sources, readable, other=0), result.dtype.element_ty)
        targets, inside = locate(result, result_strides, sizes, tile, rows, start)
        tl.store(targets, values, inside)
