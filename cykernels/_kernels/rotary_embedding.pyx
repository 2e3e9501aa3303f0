"""rotary_embedding: pair j of each row is turned by the angle position * frequencies[j].

    (a, b) becomes (a * cos - b * sin, b * cos + a * sin)

A position's sines take longer than the rotation of a row. So a thread keeps those of its last
block, and the tasks are ordered so that the heads of the same tokens follow each other.
"""

from cython.parallel cimport prange
from libc.math cimport INFINITY, isfinite
from libc.stdint cimport INT64_MAX, int64_t, uint64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport (
    as_array, as_flag, as_number, computed_dtype, leading_shape, require_axes, require_broadcast,
    shape_of,
)
from cykernels._inputs.id_arrays cimport as_ids
from cykernels._inputs.operands cimport converted
from cykernels._inputs.results cimport deliver, result_for, unless_replaced
from cykernels._inputs.views cimport BYTES_AS_FLOATS, DOUBLES, FLOATS, choose_types, row_views
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.threads cimport Team, enter_team, finish_team
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.tiles cimport byte, dense_rows, dtype_of, read_tile
from cykernels._shared.tiling cimport (
    Region, Tiling, load, locate, output_tile, plan_tiles, store, stored, team_for, upcoming,
)
from cykernels._simd.api cimport Strided, Tile, real

from functools import lru_cache

import numpy as np

from cykernels._inputs.arguments import FLOAT64

cdef enum:  # A thread's buffers. FOUND says which positions ROTATIONS is for.
    STAGED, POSITIONS, ROTATIONS, FOUND, N_BUFFERS

cdef struct Found:
    const byte *first_position
    int64_t count

cdef struct Plan:
    Tiling tiling
    const double *frequencies
    int64_t n_pairs
    bint interleaved


def rotary_embedding(values, any_positions, base, any_frequencies, interleaved, out):
    op = "rotary_embedding"
    x = as_array(op, "x", values)
    dtype = computed_dtype(op, "x", x.descr)
    require_axes(op, "x", x, 1)
    positions = as_ids(op, "positions", any_positions, ValueError)
    require_broadcast(op, "positions", shape_of(positions), leading_shape(x))
    frequencies = as_frequencies(op, any_frequencies, as_number(op, "base", base), x)
    cdef Plan plan
    plan.frequencies, plan.n_pairs = <double *>cnp.PyArray_DATA(frequencies), frequencies.shape[0]
    plan.interleaved = as_flag(op, "interleaved", interleaved)
    avoided = () if out is None else (unless_replaced(x, out), positions, frequencies)
    result = result_for(op, out, shape_of(x), dtype, avoided, True)
    if not cnp.PyArray_SIZE(x):
        return deliver(result, out)
    for rows, y, at in row_views((x, result), (positions,), (<uint64_t>1) << (x.ndim - 1)):
        types = choose_types(dtype is FLOAT64, rows, y)
        if types == FLOATS:
            rotate_tiles[float, float](rows, at, y, plan, 0)
        elif types == DOUBLES:
            rotate_tiles[double, double](rows, at, y, plan, 0)
        elif types == BYTES_AS_FLOATS:
            rotate_tiles[byte, float](rows, at, y, plan, 0)
        else:
            rotate_tiles[byte, double](rows, at, y, plan, 0)
    return deliver(result, out)


cdef cnp.ndarray as_frequencies(op, value, double base, cnp.ndarray x):
    cdef int64_t width = x.shape[x.ndim - 1], j
    if not 1 <= base < INFINITY:
        raise ValueError(f"{op}: base is {base}; it must be finite and at least 1")
    if value is None and width % 2:
        raise ValueError(
            f"{op}: x has shape {shape_of(x)}; its last dimension must be even, unless "
            "frequencies says how many pairs to turn"
        )
    if value is None:
        return default_frequencies(base, width if cnp.PyArray_SIZE(x) else 0)
    frequencies = as_array(op, "frequencies", value)
    computed_dtype(op, "frequencies", frequencies.descr)
    if frequencies.ndim != 1 or 2 * frequencies.shape[0] > width:
        raise ValueError(
            f"{op}: frequencies has shape {shape_of(frequencies)}; it must be 1-D, with at most "
            f"one for each of the {width // 2} pairs of x"
        )
    frequencies = converted(frequencies, FLOAT64)
    for j in range(frequencies.shape[0]):
        if not isfinite((<double *>cnp.PyArray_DATA(frequencies))[j]):
            raise ValueError(f"{op}: frequencies[{j}] is {frequencies[j]}; it must be finite")
    return frequencies


@lru_cache(maxsize=8)
def default_frequencies(base, width):
    return base ** (np.arange(0, -width, -2) / width)


cdef int rotate_tiles(
    const stored[:, :, :] x, const byte[:, :] positions, stored[:, :, :] out, Plan plan,
    real _working,
) except -1:
    """A task is a block of whole rows."""
    plan.tiling = plan_tiles(x, sizeof(real), False, INT64_MAX, 0)
    plan.tiling.batch_is_inner = positions.strides[0] == 0
    cdef Team team = team_for(&plan.tiling, 0.04 * sizeof(real))
    cdef real[:, :, ::1] buffers
    buffers = new_workspace(team.n_threads, N_BUFFERS, plan.tiling.tile_size, sizeof(real))
    cdef int64_t block
    for thread in range(team.n_threads):
        (<Found *>&buffers[thread, FOUND, 0])[0] = Found(NULL, 0)
    if team.is_brief:
        for block in range(plan.tiling.n_blocks):
            rotate_block(x, positions, out, block, buffers, 0, &plan)
    else:
        for block in prange(
            plan.tiling.n_blocks, nogil=True, num_threads=team.n_threads, schedule="dynamic",
            chunksize=team.chunksize,
        ):
            rotate_block(x, positions, out, block, buffers, enter_team(&team), &plan)
    finish_team(team)
    return 0


cdef inline void rotate_block(
    const stored[:, :, :] x, const byte[:, :] positions, stored[:, :, :] out, int64_t block,
    real[:, :, ::1] buffers, int thread, const Plan *plan,
) noexcept nogil:
    simd = simd_for(sizeof(real))
    cdef Region at = locate(&plan.tiling, block, 0)
    cdef int64_t n_pairs = plan.n_pairs, step = 2 * n_pairs if positions.strides[1] else 0, r
    cdef Found needed = Found(&positions[at.batch, at.row], at.n_rows if step else 1)
    cdef Found *found = <Found *>&buffers[thread, FOUND, 0]
    cdef real *rotations = &buffers[thread, ROTATIONS, 0]
    cdef double *numbers = <double *>&buffers[thread, POSITIONS, 0]
    if found.first_position != needed.first_position or found.count < needed.count:
        source = Strided(<char *>needed.first_position, 0, positions.strides[1])
        read_tile(source, dtype_of(positions), dense_rows(numbers, 1, needed.count))
        for r in range(needed.count):
            cosines = rotations + r * step
            simd.find_rotation(numbers[r], plan.frequencies, n_pairs, cosines, cosines + n_pairs)
        found[0] = needed
    cdef Tile rows = load(x, at, &buffers[thread, STAGED, 0])
    cdef Tile y = output_tile(out, at, &buffers[thread, STAGED, 0], False)
    ahead, out_ahead = upcoming(x, &plan.tiling, block, 0), upcoming(out, &plan.tiling, block, 0)
    simd.rotate(rows, rotations, step, n_pairs, plan.interleaved, ahead, out_ahead, y)
    store(y, out, at, False)
