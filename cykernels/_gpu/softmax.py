"""softmax and log_softmax on a GPU.

A row, or a part of one, is summarised by two numbers:

    top  = max(z)
    rest = sum(exp(z - top)) - 1     (without the 1, so that log1p can keep a small logarithm)

Short rows fit in a program's registers and are read once. Long ones are read twice, a tile at a
time. If they are too few to fill the GPU, several programs share each, in two launches. Along a
leading axis the kernels are the same, and a tile has enough rows for its loads to coalesce.

A long row of odd length, such as a vocabulary of 50257, starts anywhere within a vector. So its
ends are peeled off, and the loops take the aligned middle.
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
from .tiles import Sizes, before, convert, item, locate, reveal

MAX_WARPS = 16  # AMD's warps have 64 threads, and a program may have 1024.
# In the working type. A thread adds its values one by one, so more would also cost accuracy.
MAX_TILE_BYTES = 64 << 10
MIN_RUN_BYTES = 64  # Of neighbouring rows, along a leading axis.
SMALL_CALL_TILE = 1024  # In a small call, a tile has at least this many elements.
MIN_PROGRAMS = 256  # About two for each multiprocessor of a large GPU.


class Constants(NamedTuple):
    """What a kernel is compiled for."""

    wide: bool
    log: bool
    masked: bool
    clips: bool
    vector: int


class Plan(NamedTuple):
    grid: tuple[int, int]  # Tiles of rows, and the parts into which a long row is cut.
    n_warps: int
    tile_rows: int
    arguments: tuple[Any, ...]  # Of both kernels, from `sizes` to `constants`.
    long_arguments: tuple[Any, ...] | None  # `peeled` and `part_tiles`. None for short rows.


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
    strides = (x.stride(), mask_strides, result.stride())
    flags = (wide, op == "log_softmax", mask is not None, causal, clip < math.inf)
    plan = _plan(shape, strides, axes, min(x.itemsize, dtype.itemsize), *flags)
    n_row_tiles, n_parts = plan.grid
    n_queries = (1, 1, *shape)[-2] if causal else None
    arguments = (x, mask, result, n_queries, scale, clip, *plan.arguments)
    # The maximum must cancel exactly, which it would not in a fused x * scale - top.
    options = {"num_warps": plan.n_warps, "enable_fp_fusion": False}
    with torch.cuda.device_of(x):
        if plan.long_arguments is None:
            _short_rows[plan.grid](*arguments, **options)
        elif n_parts == 1:
            _long_rows[plan.grid](*arguments, *plan.long_arguments, None, 1, True, True, **options)
        else:
            parts = x.new_empty((n_row_tiles * plan.tile_rows, 2, n_parts), dtype=torch.float64)
            arguments += (*plan.long_arguments, parts)
            # Fewer slots than threads would save nothing.
            n_slots = max(triton.next_power_of_2(n_parts), MAX_WARPS * 32 // plan.tile_rows)
            _long_rows[plan.grid](*arguments, 1, FIRST_PASS=True, SECOND_PASS=False, **options)
            _long_rows[plan.grid](
                *arguments, n_slots, FIRST_PASS=False, SECOND_PASS=True, **options
            )
    return deliver(result, out)


@functools.lru_cache(maxsize=1024)
def _plan(
    shape: Sizes,
    strides: tuple[Sizes, ...],
    axes: int,
    itemsize: int,  # The lesser of those of x and the result.
    wide: bool,
    log: bool,
    has_mask: bool,
    causal: bool,
    clips: bool,
) -> Plan:
    """`strides` are those of x, the mask and the result."""
    rows = tiles.merge_axes([i for i in range(len(shape)) if not axes >> i & 1], shape, strides)
    cols = tiles.merge_axes([i for i in range(len(shape)) if axes >> i & 1], shape, strides)
    itemsize, masked = max(itemsize, 2), has_mask or causal
    vector = tiles.VECTOR_BYTES // itemsize
    itemsize, max_size = (8, MAX_TILE_BYTES // 8) if wide else (itemsize, MAX_TILE_BYTES // 4)
    tile_rows, unpadded, peeled = 1, None, None

    is_leading = any(0 < rows.strides[i][-1] < cols.strides[i][-1] for i in (0, 2))
    if is_leading:
        *outer, run = rows.sizes
        tile_rows = min(triton.next_power_of_2(run), MIN_RUN_BYTES // itemsize)
        # Only where it sees whole vectors does Triton give neighbouring rows to the same warp.
        if outer and run > vector and run % vector and not causal:
            unpadded, rows.sizes[-1] = tiles.hide(run), triton.cdiv(run, vector) * vector

    is_short = tile_rows * cols.size <= max_size
    if is_short:
        is_aligned = (rows if is_leading else cols).sizes[-1] % vector == 0
        tile_cols = _short_width(rows.size, cols.size, tile_rows, is_aligned)
        tile_cols = min(tile_cols, max_size // tile_rows)
        tile_rows = max(tile_rows, tiles.TILE_BYTES // itemsize // tile_cols)
        n_warps = min(tile_rows * tile_cols * itemsize // (32 * tiles.THREAD_BYTES), MAX_WARPS)
    else:  # Half the size, so that several programs fit on a multiprocessor.
        tile_cols, n_warps = max_size // 2 // tile_rows, MAX_WARPS
        is_plain = cols.strides == [[1], [0], [1]] and rows.strides[0] == rows.strides[2]
        if is_plain and len(rows.sizes) == tile_rows == 1 and cols.size % vector and not masked:
            n_aligned = cols.size // vector * vector - vector  # Wherever the row starts.
            peeled = tiles.hide(rows.strides[0][0]), tiles.hide(cols.size - n_aligned)
            rows, cols = rows._replace(strides=[[0]] * 3), cols._replace(sizes=[n_aligned])

    n_row_tiles = triton.cdiv(rows.size, tile_rows)
    most_parts = min(triton.cdiv(MIN_PROGRAMS, n_row_tiles), tile_cols)
    part_tiles = triton.cdiv(cols.size, most_parts * tile_cols)
    grid = (n_row_tiles, triton.cdiv(cols.size, part_tiles * tile_cols))
    tile = tiles.Tile(*map(tl.constexpr, (tile_rows, tile_cols, len(rows.sizes))))
    sizes, x_strides, mask_strides, result_strides = tiles.sizes_and_strides(
        rows, cols, vector, is_leading
    )
    layout = (sizes, x_strides, mask_strides if has_mask else None, result_strides)
    arguments = (
        *layout,
        tile._replace(unpadded=unpadded),
        Constants(wide, log, masked, clips, vector),
    )
    return Plan(grid, n_warps, tile_rows, arguments, None if is_short else (peeled, part_tiles))


def _short_width(n_rows: int, n_cols: int, tile_rows: int, is_aligned: bool) -> int:
    """A tile's columns. Each width is a kernel, so only a large, aligned call gets a close fit."""
    loose = tiles.next_power_of_4(n_cols)
    widened = max(loose, SMALL_CALL_TILE // tile_rows)
    if n_rows * widened <= tiles.SMALL_CALL:
        return widened
    return triton.next_power_of_2(n_cols) if is_aligned else loose


@triton.jit(do_not_specialize=["n_queries"])
def _short_rows(
    x: tl.tensor,
    mask: tl.tensor,
    result: tl.tensor,
    n_queries: tl.tensor,
    scale: tl.float64,
    clip: tl.float64,
    sizes: tl.tuple,
    x_strides: tl.tuple,
    mask_strides: tl.tuple,
    result_strides: tl.tuple,
    tile: tl.tuple,
    constants: tl.constexpr,
) -> None:
    rows = tl.program_id(0).to(tl.int64) * tile.rows + tl.arange(0, tile.rows)[:, None]
    z = _load(x, x_strides, n_queries, sizes, tile, rows, 0, constants, "")
    z = _clip_and_scale(z, scale, clip, constants)
    z = _mask(z, mask, mask_strides, n_queries, sizes, tile, rows, 0)
    top, rest = _summarize(z, constants.log)
    targets, inside = locate(result, result_strides, sizes, tile, rows, 0)
    tl.store(targets, _normalize(z, top, rest, result, constants), inside)


@triton.jit(do_not_specialize=["n_queries", "part_tiles"])
def _long_rows(
    x: tl.tensor,
    mask: tl.tensor,
    result: tl.tensor,
    n_queries: tl.tensor,
    scale: tl.float64,
    clip: tl.float64,
    sizes: tl.tuple,
    x_strides: tl.tuple,
    mask_strides: tl.tuple,
    result_strides: tl.tuple,
    tile: tl.tuple,
    constants: tl.constexpr,
    peeled: tl.tuple,
    part_tiles: tl.tensor,
    parts: tl.tensor,
    SLOTS: tl.constexpr,
    FIRST_PASS: tl.constexpr,
    SECOND_PASS: tl.constexpr,
) -> None:
    """A program takes a part of its rows, `part_tiles` tiles long.

    Between two launches, `parts[row, 0 or 1, part]` holds a part's top and rest. `peeled` is the
    rows' stride, and how many of a row's columns `sizes` leaves out.
    """
    rows = tl.program_id(0).to(tl.int64) * tile.rows + tl.arange(0, tile.rows)[:, None]
    part, n_cols = tl.program_id(1).to(tl.int64), item(sizes, tile.n_row_axes)
    first, n_parts = part * part_tiles, tl.num_programs(1).to(tl.int64)
    n_tiles = tl.minimum(tl.cdiv(n_cols, tile.cols) - first, part_tiles)
    if peeled is not None:
        row_start = tl.program_id(0).to(tl.int64) * reveal(peeled[0])
        middle = tl.cdiv(row_start, constants.vector) * constants.vector
        lanes = tl.arange(0, 2 * constants.vector)[None, :]
        ends = row_start + lanes + tl.where(row_start + lanes < middle, 0, n_cols)
        is_end = lanes < tl.where(part == 0, reveal(peeled[1]), 0)
        end_z = _clip_and_scale(tl.load(x + ends, is_end), scale, clip, constants)
        end_z, end_targets = tl.where(is_end, end_z, -math.inf), result + ends
        x, result = x + middle, result + middle

    if FIRST_PASS:
        # In float64, so that the error does not grow with the number of tiles.
        top = tl.full((tile.rows, 1), -math.inf, tl.float64)
        rest = tl.full((tile.rows, 1), -1, tl.float64)
        for step in range(n_tiles):
            start = (first + step) * tile.cols
            z = _load(x, x_strides, n_queries, sizes, tile, rows, start, constants, "")
            z = _clip_and_scale(z, scale, clip, constants)
            z = _mask(z, mask, mask_strides, n_queries, sizes, tile, rows, start)
            top, rest = _add_tile(top, rest, z, constants.log)
        if peeled is not None:
            top, rest = _add_tile(top, rest, end_z, constants.log)
    else:
        top, rest = _merge_parts(parts + rows * 2 * n_parts, n_parts, SLOTS)

    if SECOND_PASS:
        top, rest = _to_working(top, constants), _to_working(rest, constants)
        for step in range(n_tiles):  # Backwards, since the end is likeliest to be in the cache.
            start = (first + n_tiles - 1 - step) * tile.cols
            z = _load(x, x_strides, n_queries, sizes, tile, rows, start, constants, "evict_first")
            z = _clip_and_scale(z, scale, clip, constants)
            z = _mask(z, mask, mask_strides, n_queries, sizes, tile, rows, start)
            targets, inside = locate(result, result_strides, sizes, tile, rows, start)
            y = _normalize(z, top, rest, result, constants)
            tl.store(targets, y, inside, eviction_policy="evict_first")
        if peeled is not None:
            tl.store(end_targets, _normalize(end_z, top, rest, result, constants), is_end)
    else:
        tl.store(parts + rows * 2 * n_parts + part, top)
        tl.store(parts + (rows * 2 + 1) * n_parts + part, rest)


@triton.jit
def _n_visible(n_queries: tl.tensor, sizes: tl.tuple, tile: tl.tuple, rows: tl.tensor) -> tl.tensor:
    """How many columns each row keeps. `n_queries` is None unless the softmax is causal."""
    n_visible = item(sizes, tile.n_row_axes)
    if n_queries is not None:
        n_visible += rows % n_queries + 1 - n_queries
    return n_visible


@triton.jit
def _load(
    x: tl.tensor,
    strides: tl.tuple,
    n_queries: tl.tensor,
    sizes: tl.tuple,
    tile: tl.tuple,
    rows: tl.tensor,
    start: tl.tensor,
    constants: tl.constexpr,
    EVICTION: tl.constexpr,
) -> tl.tensor:
    sources, wanted = locate(x, strides, sizes, tile, rows, start)
    if n_queries is not None and len(strides) == len(sizes):
        # The future is not read, but a load takes a whole vector or nothing.
        n_vectors = tl.cdiv(_n_visible(n_queries, sizes, tile, rows), constants.vector)
        wanted &= before(n_vectors * constants.vector, start, tile)
    return tl.load(sources, wanted, eviction_policy=EVICTION)


@triton.jit
def _to_working(values: tl.tensor, constants: tl.constexpr) -> tl.tensor:
    return convert(values, tl.float64 if constants.wide else tl.float32)


@triton.jit
def _clip_and_scale(
    x: tl.tensor, scale: tl.tensor, clip: tl.tensor, constants: tl.constexpr
) -> tl.tensor:
    z = _to_working(x, constants)
    if constants.clips:
        limit = tl.full((), clip, z.dtype)
        z = tl.where(z > limit, limit, tl.where(z < -limit, -limit, z))  # NaN stays NaN.
    return z * tl.full((), scale, z.dtype)


@triton.jit
def _mask(
    z: tl.tensor,
    mask: tl.tensor,
    strides: tl.tuple,
    n_queries: tl.tensor,
    sizes: tl.tuple,
    tile: tl.tuple,
    rows: tl.tensor,
    start: tl.tensor,
) -> tl.tensor:
    """Dropped places become -inf, and so do those past the end of a row."""
    kept = before(_n_visible(n_queries, sizes, tile, rows), start, tile)
    if mask is not None:
        pointers, inside = locate(mask, strides, sizes, tile, rows, start)
        if mask.dtype.element_ty == tl.int1:
            kept &= tl.load(pointers, inside)
        else:
            added = convert(tl.load(pointers, inside), z.dtype)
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
def _add_tile(
    top: tl.tensor, rest: tl.tensor, z: tl.tensor, LOG: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    other_top, other_rest = _summarize(z, LOG)
    other_top, other_rest = other_top.to(tl.float64), other_rest.to(tl.float64)
    leads = top >= other_top
    high, low = tl.where(leads, top, other_top), tl.where(leads, other_top, top)
    high_rest, low_rest = tl.where(leads, rest, other_rest), tl.where(leads, other_rest, rest)
    return high, high_rest + (1 + low_rest) * tl.exp(_below(low, high))


@triton.jit
def _merge_parts(
    starts: tl.tensor, n_parts: tl.tensor, SLOTS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    slots = tl.arange(0, SLOTS).to(tl.int64)[None, :]
    tops = tl.load(starts + slots, slots < n_parts, other=-math.inf)
    rests = tl.load(starts + (n_parts + slots), slots < n_parts, other=-1)
    top, rest = _summarize(tops, True)
    return top, rest + tl.sum(rests * tl.exp(_below(tops, top)), 1, keep_dims=True)


@triton.jit
def _normalize(
    z: tl.tensor, top: tl.tensor, rest: tl.tensor, result: tl.tensor, constants: tl.constexpr
) -> tl.tensor:
    """In the dtype of `result`."""
    if constants.masked:  # A row with nothing left is then zeros, and not 0 / 0.
        rest = tl.where(rest == -1, 0, rest)
    total = 1 + rest
    if constants.log:  # This is log1p(rest): the quotient undoes the rounding of the total.
        y = _below(z, top) - tl.where(total == 1, rest, tl.log(total) * (rest / (total - 1)))
    else:
        y = tl.exp(_below(z, top)) * (1 / total)
    return convert(y, result.dtype.element_ty)
