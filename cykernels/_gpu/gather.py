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
from .flags import mark_stream, release_flag, take_flag
from .tiles import Axes, Sizes, convert, item, locate

_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
# A smaller result is done in less time than a second launch takes.
MIN_BYTES_TO_CHECK_FIRST = 32 << 20
_MIN_BYTES_AN_ID = 128  # With that much of the result for each, it costs little to read them twice.
# Where the elements are not in runs, each needs a pointer, and so the tile must be smaller.
_SCATTERED_TILE = tiles.TILE_BYTES // 8
# There is nothing to fuse, but Triton 3.9 warns if that is left to its default.
_OPTIONS = {"num_warps": tiles.WARPS, "enable_fp_fusion": False}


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
    flag = take_flag(x)
    with torch.cuda.device_of(x):
        if is_out or not result.numel():
            _check(ids, flag.tensor)
            wait = mark_stream(x)
        elif result.nbytes >= max(MIN_BYTES_TO_CHECK_FIRST, _MIN_BYTES_AN_ID * ids.tensor.numel()):
            _check(ids, flag.tensor)
            wait = mark_stream(x)
            _gather(x, strides, result, ids, None)  # The call returns while the rows still move.
        else:
            _gather(x, strides, result, ids, flag.tensor)
            wait = mark_stream(x)
        wait()
        if flag.array[0]:
            report_bad_id(ids.op, ids.name, ids.tensor.cpu().numpy(), ids.bound, ids.padding)
        else:
            release_flag(flag)
        if is_out:
            _gather(x, strides, result, ids, None)


def gather(x: Tensor, strides: Sizes, result: Tensor) -> None:
    """Fill `result`, along whose axes `x` has `strides`."""
    with torch.cuda.device_of(x):
        _gather(x, strides, result, None, None)


def _gather(
    x: Tensor, strides: Sizes, result: Tensor, ids: Ids | None, flag: Tensor | None
) -> None:
    """A bad id gives zeros, and sets `flag`."""
    if not result.numel():
        return
    if x.dtype is torch.complex128:  # Triton has no type of 16 bytes.
        x, result = torch.view_as_real(x), torch.view_as_real(result)
        strides = (*(2 * stride for stride in strides), 1)
        ids = ids and ids._replace(strides=(*ids.strides, 0), step=2 * ids.step)
    if x.dtype is result.dtype:
        x, result = x.view(_INTEGERS[x.itemsize]), result.view(_INTEGERS[x.itemsize])
    ids_strides, step = (ids.strides, ids.step) if ids else (None, 0)
    itemsizes = (x.itemsize, result.itemsize)
    grid, layout = _plan_gather(
        result.shape, strides, result.stride(), ids_strides, step, itemsizes
    )
    picks = (ids.tensor, flag, ids.bound, ids.padding) if ids else (None,) * 4
    _gather_tile[grid](x, result, *picks, *layout, **_OPTIONS)


def _check(ids: Ids, flag: Tensor) -> None:
    if ids.tensor.numel():
        grid, layout = _plan_check(ids.tensor.shape, ids.tensor.stride())
        _check_tile[grid](ids.tensor, flag, ids.bound, ids.padding, *layout, **_OPTIONS)


@functools.lru_cache(maxsize=1024)
def _plan_gather(
    shape: Sizes,
    x_strides: Sizes,
    result_strides: Sizes,
    ids_strides: Sizes | None,
    step: int,
    itemsizes: Sizes,
) -> tuple[Sizes, tuple[Any, ...]]:
    """The grid, and the kernel's arguments from `sizes` on."""
    rows, cols = _as_matrix(shape, (x_strides, result_strides, ids_strides or (0,) * len(shape)))
    vector = tiles.VECTOR_BYTES // min(itemsizes)
    is_aligned = cols.size % vector == 0
    tile_size = _SCATTERED_TILE if cols.strides[2][0] else tiles.TILE_BYTES // max(itemsizes)
    if rows.size * tile_size <= tiles.SMALL_CALL:
        tile_cols = tile_size
    elif is_aligned:
        tile_cols = min(triton.next_power_of_2(cols.size), tile_size)
    else:  # One tile or two, more than half full.
        tile_cols = min(tiles.next_power_of_4(cols.size // 2 + 1), tile_size)
    tile_rows = (tile_size if tile_cols >= vector else _SCATTERED_TILE) // tile_cols
    grid, tiling = _tiling(rows, cols, tile_rows, tile_cols)
    *layout, ids_layout = tiles.sizes_and_strides(rows, cols, vector, False)
    if ids_strides is None:
        return grid, (*layout, None, None, *tiling)
    whole_vectors = is_aligned and cols.strides[0] == [1] and step % vector == 0
    steps = tiles.factored(step, vector if whole_vectors else 1)
    return grid, (*layout, ids_layout, steps, *tiling)


@functools.lru_cache(maxsize=1024)
def _plan_check(shape: Sizes, strides: Sizes) -> tuple[Sizes, tuple[Any, ...]]:
    shape = tuple([size if stride else 1 for size, stride in zip(shape, strides, strict=True)])
    rows, cols = _as_matrix(shape, (strides,))
    tile_cols = _SCATTERED_TILE
    if rows.size * tile_cols > tiles.SMALL_CALL:
        tile_cols = min(tiles.next_power_of_4(cols.size), tile_cols)
    grid, tiling = _tiling(rows, cols, _SCATTERED_TILE // tile_cols, tile_cols)
    return grid, (*tiles.sizes_and_strides(rows, cols, 1, False), *tiling)


def _as_matrix(shape: Sizes, strides: tuple[Sizes, ...]) -> tuple[Axes, Axes]:
    """The rows and the columns, which the last axis gives."""
    sizes, merged = tiles.merge_axes(range(len(shape)), shape, strides)
    rows = Axes(sizes[:-1] or [1], [each[:-1] or [0] for each in merged])
    return rows, Axes(sizes[-1:], [each[-1:] for each in merged])


def _tiling(
    rows: Axes, cols: Axes, tile_rows: int, tile_cols: int
) -> tuple[Sizes, tuple[Any, int]]:
    """The grid, and the kernel's `tile` and `tiles_across`."""
    across = triton.cdiv(cols.size, tile_cols)
    tile = tiles.Tile(*map(tl.constexpr, (tile_rows, tile_cols, len(rows.sizes))))
    return (triton.cdiv(rows.size, tile_rows) * across,), (tile, across)


@triton.jit(do_not_specialize=["bound", "padding", "tiles_across"])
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
    """Without `ids` it only copies."""
    rows, start = _own_tile(tile, tiles_across)
    sources, readable = locate(x, x_strides, sizes, tile, rows, start)
    if ids is not None:
        pointers, inside = locate(ids, ids_strides, sizes, tile, rows, start)
        picks, usable = _read_ids(pointers, inside, flag, bound, padding)
        sources += picks * item(step, 0)
        readable &= usable
    values = convert(tl.load(sources, readable, other=0), result.dtype.element_ty)
    targets, writable = locate(result, result_strides, sizes, tile, rows, start)
    tl.store(targets, values, writable)


@triton.jit(
    do_not_specialize=["bound", "padding", "tiles_across"], do_not_specialize_on_alignment=["ids"]
)
def _check_tile(
    ids: tl.tensor,
    flag: tl.tensor,
    bound: tl.tensor,
    padding: tl.tensor,
    sizes: tl.tuple,
    strides: tl.tuple,
    tile: tl.tuple,
    tiles_across: tl.tensor,
) -> None:
    rows, start = _own_tile(tile, tiles_across)
    pointers, inside = locate(ids, strides, sizes, tile, rows, start)
    _read_ids(pointers, inside, flag, bound, padding)


@triton.jit
def _own_tile(tile: tl.tuple, tiles_across: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """This program's rows, and its first column."""
    program = tl.program_id(0)
    rows = (program // tiles_across).to(tl.int64) * tile.rows + tl.arange(0, tile.rows)[:, None]
    return rows, (program % tiles_across).to(tl.int64) * tile.cols


@triton.jit
def _read_ids(
    pointers: tl.tensor, wanted: tl.tensor, flag: tl.tensor, bound: tl.tensor, padding: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """The ids, and which of them name a row to read. One that is out of range sets `flag`."""
    picks = tl.load(pointers, wanted, other=0).to(tl.int64)
    if padding is not None:
        wanted &= picks != padding
    in_range = (picks >= 0) & (picks < bound)
    if flag is not None:
        tl.store(flag, 1, tl.max((wanted & ~in_range).to(tl.int32)) > 0)
    return picks, wanted & in_range
