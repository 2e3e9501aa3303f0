"""softmax and log_softmax on a GPU.

A row, or a part of one, is summed up in two numbers:

    top  = max(z)
    rest = sum(exp(z - top)) - 1     (without the 1, so that log1p can keep a small logarithm)

Short rows fit in a program's registers and are read once. Long ones are read twice, a tile at a
time. If they are too few to fill the GPU, several programs share each, in two launches. Along a
leading axis the kernels are the same, and a tile has enough rows to use whole cache lines.
"""

import functools
import math
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from .._inputs.arguments import DType
from . import tiles
from .arguments import torch_dtype
from .results import deliver, result_for
from .tiles import Sizes, convert, locate, product

MAX_WARPS = 16  # AMD's warps have 64 threads, and a program may have 1024.
# In the working type. A thread adds its values one by one, so more would also cost accuracy.
MAX_TILE_BYTES = 64 << 10
MIN_RUN_BYTES = 64  # Of neighbouring rows, along a leading axis.
MIN_PROGRAMS = 256  # About two for each multiprocessor of a large GPU.


class Layout(NamedTuple):
    shape: tiles.Shape
    x: tiles.Strides
    mask: tiles.Strides
    result: tiles.Strides


class Constants(NamedTuple):
    """What a kernel is compiled for, each as a `tl.constexpr`."""

    working: Any
    log: Any
    clips: Any
    vector: Any


class Plan(NamedTuple):
    layout: Layout
    constants: Constants
    tile: tuple[int, int]
    n_warps: int
    n_row_tiles: int
    n_parts: int  # Into which a row is cut, each for one program. 0 for a short row.
    part_cols: int


def softmax(
    op: str,
    x: Tensor,
    axes: int,
    scale: float,
    mask: Tensor | None,
    causal: bool,
    clip: float,
    dtype: DType,
    wide: bool,
    out: Any,
) -> Tensor:
    """`axes` has a bit for each axis of a row. With `wide`, the working type is float64."""
    shape, avoided = tuple(x.shape), (None if out is x else x, mask)
    result = result_for(op, out, shape, torch_dtype(dtype), x.device, avoided)
    if not result.numel():
        return deliver(result, out)
    mask_strides = (0,) * x.ndim if mask is None else tiles.broadcast_strides(mask, x.ndim)
    strides, itemsize = (x.stride(), mask_strides, result.stride()), min(x.itemsize, dtype.itemsize)
    plan = _plan(shape, strides, axes, itemsize, wide, op == "log_softmax", clip < math.inf)
    n_queries = (1, 1, *shape)[-2] if causal else None
    arguments = (x, mask, result, n_queries, scale, clip, plan.layout, plan.constants, *plan.tile)
    # The maximum must cancel exactly, which it would not in a fused x * scale - top.
    settings = {"num_warps": plan.n_warps, "enable_fp_fusion": False}
    grid = (plan.n_row_tiles, max(plan.n_parts, 1))
    with torch.cuda.device_of(x):
        if not plan.n_parts:
            _short_rows[grid](*arguments, **settings)
        elif plan.n_parts == 1:
            _long_rows[grid](*arguments, plan.part_cols, None, 1, True, True, **settings)
        else:
            n_rows, n_slots = plan.n_row_tiles * plan.tile[0], triton.next_power_of_2(plan.n_parts)
            parts = x.new_empty((n_rows, 2, n_slots), dtype=torch.float64)
            _long_rows[grid](*arguments, plan.part_cols, parts, n_slots, True, False, **settings)
            _long_rows[grid](*arguments, plan.part_cols, parts, n_slots, False, True, **settings)
    return deliver(result, out)


@functools.lru_cache(maxsize=1024)
def _plan(
    shape: Sizes,
    strides: tuple[Sizes, ...],
    axes: int,
    itemsize: int,
    wide: bool,
    log: bool,
    clips: bool,
) -> Plan:
    rows = tiles.merge_axes([i for i in range(len(shape)) if not axes >> i & 1], shape, strides)
    cols = tiles.merge_axes([i for i in range(len(shape)) if axes >> i & 1], shape, strides)
    vector = tiles.VECTOR_BYTES // max(itemsize, 2)
    matrix, layouts = tiles.as_matrices(rows, cols, vector)
    values = tl.float64 if wide else tl.float32, log, clips, vector
    layout, constants = Layout(matrix, *layouts), Constants(*map(tl.constexpr, values))

    itemsize, max_size = (8, MAX_TILE_BYTES // 8) if wide else (itemsize, MAX_TILE_BYTES // 4)
    tile_rows, tile_cols = 1, triton.next_power_of_2(cols.size)
    if any(0 < rows.strides[i][-1] < cols.strides[i][-1] for i in (0, 2)):  # A leading axis.
        tile_rows = min(triton.next_power_of_2(rows.sizes[-1]), MIN_RUN_BYTES // itemsize)
    is_short = tile_rows * tile_cols <= max_size
    if is_short:
        tile_rows = max(tile_rows, tiles.TILE_BYTES // itemsize // tile_cols)
        n_warps = min(tile_rows * tile_cols * itemsize // (32 * tiles.THREAD_BYTES), MAX_WARPS)
    else:  # Half the size, so that two programs fit on a multiprocessor and take turns to wait.
        tile_cols, n_warps = max_size // 2 // tile_rows, MAX_WARPS
    n_row_tiles = triton.cdiv(rows.size, tile_rows)
    most_parts = min(triton.cdiv(MIN_PROGRAMS, n_row_tiles), tile_cols)
    part_cols = triton.cdiv(cols.size, most_parts * tile_cols) * tile_cols
    n_parts = 0 if is_short else triton.cdiv(cols.size, part_cols)
    return Plan(layout, constants, (tile_rows, tile_cols), n_warps, n_row_tiles, n_parts, part_cols)


@triton.jit(do_not_specialize=["n_queries"])
def _short_rows(
    x: tl.tensor,
    mask: tl.tensor,
    result: tl.tensor,
    n_queries: tl.tensor,
    scale: tl.float64,
    clip: tl.float64,
    layout: tl.tuple,
    constants: tl.tuple,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
) -> None:
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    cols = tl.arange(0, COLS).to(tl.int64)[None, :]
    z = _logits(x, mask, n_queries, scale, clip, layout, constants, rows, cols, "")
    top, rest = _summarize(z, constants.log)
    y = _normalize(z, top, rest, constants.log, mask is not None or n_queries is not None)
    targets, inside = locate(result, layout.result, layout.shape, rows, cols)
    tl.store(targets, convert(y, result.dtype.element_ty), inside)


@triton.jit(do_not_specialize=["n_queries"])
def _long_rows(
    x: tl.tensor,
    mask: tl.tensor,
    result: tl.tensor,
    n_queries: tl.tensor,
    scale: tl.float64,
    clip: tl.float64,
    layout: tl.tuple,
    constants: tl.tuple,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    part_cols: tl.tensor,
    parts: tl.tensor,
    SLOTS: tl.constexpr,
    FIRST_PASS: tl.constexpr,
    SECOND_PASS: tl.constexpr,
) -> None:
    """Between two launches, `parts[row, 0 or 1, part]` holds a part's top and rest."""
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    part = tl.program_id(1).to(tl.int64)
    n_cols = tl.minimum(product(layout.shape.n_cols) - part * part_cols, part_cols)
    first_cols = part * part_cols + tl.arange(0, COLS)[None, :]
    if FIRST_PASS:
        # In float64, so that the error does not grow with the number of tiles.
        top, rest = tl.full((ROWS, 1), -math.inf, tl.float64), tl.full((ROWS, 1), -1, tl.float64)
        for start in range(0, n_cols, COLS):
            cols = first_cols + start
            z = _logits(x, mask, n_queries, scale, clip, layout, constants, rows, cols, "")
            tile_top, tile_rest = _summarize(z, constants.log)
            top, rest = _merge(top, rest, tile_top.to(tl.float64), tile_rest.to(tl.float64))
    else:
        top, rest = _merge_parts(parts + rows * 2 * SLOTS, SLOTS)
    if SECOND_PASS:
        top, rest = top.to(constants.working), rest.to(constants.working)
        last_cols = first_cols + (n_cols - 1) // COLS * COLS
        for back in range(0, n_cols, COLS):  # The end of the row is likeliest to be in the cache.
            cols = last_cols - back
            z = _logits(x, mask, n_queries, scale, clip, layout, constants, rows, cols, "evict_first")
            y = _normalize(z, top, rest, constants.log, mask is not None or n_queries is not None)
            targets, inside = locate(result, layout.result, layout.shape, rows, cols)
            y = convert(y, result.dtype.element_ty)
            tl.store(targets, y, inside, eviction_policy="evict_first")
    else:
        tl.store(parts + rows * 2 * SLOTS + part, top)
        tl.store(parts + rows * 2 * SLOTS + SLOTS + part, rest)


@triton.jit
def _logits(
    x: tl.tensor,
    mask: tl.tensor,
    n_queries: tl.tensor,
    scale: tl.tensor,
    clip: tl.tensor,
    layout: tl.tuple,
    constants: tl.tuple,
    rows: tl.tensor,
    cols: tl.tensor,
    EVICTION: tl.constexpr,
) -> tl.tensor:
    """A tile of z: x clipped, scaled and masked, with -inf past the end of a row."""
    n_visible = product(layout.shape.n_cols)
    sources, wanted = locate(x, layout.x, layout.shape, rows, cols)
    if n_queries is not None:
        n_visible += rows % n_queries + 1 - n_queries
        if layout.x.cols is not None:  # Rounded up, since a load is a whole vector or nothing.
            wanted &= cols < (n_visible + constants.vector - 1) // constants.vector * constants.vector
    z = convert(tl.load(sources, wanted, eviction_policy=EVICTION), constants.working)
    if constants.clips:
        limit = tl.full((), clip, constants.working)
        z = tl.where(z > limit, limit, tl.where(z < -limit, -limit, z))  # NaN stays NaN.
    z *= tl.full((), scale, constants.working)
    kept = cols < n_visible
    if mask is not None:
        pointers, inside = locate(mask, layout.mask, layout.shape, rows, cols)
        if mask.dtype.element_ty == tl.int1:
            kept &= tl.load(pointers, inside)
        else:
            added = convert(tl.load(pointers, inside), constants.working)
            kept &= added != -math.inf
            z += added
    return tl.where(kept, z, -math.inf)


@triton.jit
def _below(z: tl.tensor, top: tl.tensor) -> tl.tensor:
    """z - top, but -inf and not NaN where both are -inf."""
    return z - tl.where(top == -math.inf, 0, top)


@triton.jit
def _summarize(z: tl.tensor, LOG: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """A row of -inf has a rest of -1. NaN or +inf makes it NaN, though max may skip a NaN."""
    top = tl.max(z, 1, keep_dims=True)
    below = _below(z, top)
    if LOG:
        ties = tl.sum((below == 0).to(z.dtype), 1, keep_dims=True)
        rest = tl.sum(tl.where(below == 0, 0, tl.exp(below)), 1, keep_dims=True) + (ties - 1)
    else:
        rest = tl.sum(tl.exp(below), 1, keep_dims=True) - 1
    return top, rest


@triton.jit
def _merge(
    top: tl.tensor, rest: tl.tensor, other_top: tl.tensor, other_rest: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    leads = top >= other_top
    high, low = tl.where(leads, top, other_top), tl.where(leads, other_top, top)
    high_rest, low_rest = tl.where(leads, rest, other_rest), tl.where(leads, other_rest, rest)
    return high, high_rest + (1 + low_rest) * tl.exp(_below(low, high))


@triton.jit
def _merge_parts(rows: tl.tensor, SLOTS: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    slots = tl.arange(0, SLOTS).to(tl.int64)[None, :]
    tops = tl.load(rows + slots, slots < tl.num_programs(1), other=-math.inf)
    rests = tl.load(rows + (SLOTS + slots), slots < tl.num_programs(1), other=-1)
    top, rest = _summarize(tops, True)
    return top, rest + tl.sum(rests * tl.exp(_below(tops, top)), 1, keep_dims=True)


@triton.jit
def _normalize(
    z: tl.tensor, top: tl.tensor, rest: tl.tensor, LOG: tl.constexpr, MASKED: tl.constexpr
) -> tl.tensor:
    if MASKED:  # A row with nothing left is then zeros, and not 0 / 0.
        rest = tl.where(rest == -1, 0, rest)
    total = 1 + rest
    if LOG:  # This is log1p(rest): the quotient undoes the rounding of the total.
        y = _below(z, top) - tl.where(total == 1, rest, tl.log(total) * (rest / (total - 1)))
    else:
        y = tl.exp(_below(z, top)) * (1 / total)
    return y
