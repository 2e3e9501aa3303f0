"""gelu and silu, which work on each element alone.

    gelu(x) = x * Phi(x), where Phi is the normal distribution's cumulative function
    silu(x) = x / (1 + exp(-x))
"""

from cython.parallel cimport prange
from libc.stdint cimport int64_t, uint64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport as_array, as_choice, computed_dtype, shape_of
from cykernels._inputs.results cimport deliver, result_for, unless_replaced
from cykernels._inputs.views cimport BYTES_AS_FLOATS, DOUBLES, FLOATS, choose_types, row_views
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.threads cimport Team, enter_team, finish_team
from cykernels._runtime.workspace cimport Workspace, new_workspace
from cykernels._shared.tiles cimport TILE_BYTES, byte
from cykernels._shared.tiling cimport (
    MIN_COLUMN_BYTES, SHORT_ROW_FOR_EXP, Region, Tiling, load, locate, output_tile, plan_tiles,
    store, stored, suits_column_major, team_for,
)
from cykernels._simd.api cimport CK_GELU, CK_GELU_TANH, CK_SILU, Activation, Tile, real

from cykernels._inputs.arguments import FLOAT64


def gelu(x, approximate, out):
    is_tanh = as_choice("gelu", "approximate", approximate, ("none", "tanh"))
    return activate("gelu", CK_GELU_TANH if is_tanh else CK_GELU, x, out)


def silu(x, out):
    return activate("silu", CK_SILU, x, out)


cdef activate(op, Activation kind, values, out):
    x = as_array(op, "x", values)
    dtype = computed_dtype(op, "x", x.descr)
    avoided = () if out is None else (unless_replaced(x, out),)
    result = result_for(op, out, shape_of(x), dtype, avoided, True)
    if not cnp.PyArray_SIZE(x):
        return deliver(result, out)
    cdef bint is_one_row = cnp.PyArray_IS_C_CONTIGUOUS(x) and cnp.PyArray_IS_C_CONTIGUOUS(result)
    cdef uint64_t axes = ~(<uint64_t>0) if is_one_row else (<uint64_t>1) << (x.ndim - 1)
    for rows, y in row_views((x, result), (), axes):
        types = choose_types(dtype is FLOAT64, rows, y)
        if types == FLOATS:
            activate_tiles[float, float](kind, rows, y, 0)
        elif types == DOUBLES:
            activate_tiles[double, double](kind, rows, y, 0)
        elif types == BYTES_AS_FLOATS:
            activate_tiles[byte, float](kind, rows, y, 0)
        else:
            activate_tiles[byte, double](kind, rows, y, 0)
    return deliver(result, out)


cdef int activate_tiles(
    Activation kind, const stored[:, :, :] x, stored[:, :, :] out, real _working
) except -1:
    """A task is a tile."""
    cdef bint column_major = suits_column_major(x, SHORT_ROW_FOR_EXP)
    cdef Tiling tiling = plan_tiles(x, sizeof(real), column_major, TILE_BYTES, MIN_COLUMN_BYTES)
    cdef Team team = team_for(&tiling, 0.3 if real is float else 1)
    cdef Workspace buffers = new_workspace(team.n_threads, 1, tiling.tile_size, sizeof(real))
    cdef int64_t task, n_tasks = tiling.n_blocks * tiling.n_chunks
    if team.is_brief:
        for task in range(n_tasks):
            activate_tile(kind, x, out, task, &tiling, <real *>buffers.buffer(0, 0))
    else:
        for task in prange(
            n_tasks, nogil=True, num_threads=team.n_threads, schedule="dynamic",
            chunksize=team.chunksize,
        ):
            activate_tile(kind, x, out, task, &tiling, <real *>buffers.buffer(enter_team(&team), 0))
    finish_team(team)
    return 0


cdef inline void activate_tile(
    Activation kind, const stored[:, :, :] x, stored[:, :, :] out, int64_t task,
    const Tiling *tiling, real *buffer,
) noexcept nogil:
    cdef Region at = locate(tiling, task // tiling.n_chunks, task % tiling.n_chunks)
    cdef Tile y = output_tile(out, at, buffer, False)
    simd_for(sizeof(real)).activate(kind, load(x, at, buffer), y)
    store(y, out, at, False)
