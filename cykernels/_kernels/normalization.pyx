"""layer_norm and rms_norm.

    layer_norm(x) = (x - mean(x)) / sqrt(var(x) + eps) * weight + bias
    rms_norm(x)   = x / sqrt(mean(x**2) + eps) * weight
"""

from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, int64_t, uint64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport (
    as_array, as_number, computed_dtype, require_axes, require_shape, shape_of,
)
from cykernels._inputs.results cimport deliver, result_for, unless_replaced
from cykernels._inputs.views cimport (
    BYTES_AS_FLOATS, DOUBLES, FLOATS, View, choose_types, flat_view, row_views,
)
from cykernels._runtime.dispatch cimport simd_for
from cykernels._runtime.threads cimport Team, enter_team, finish_team
from cykernels._runtime.workspace cimport Workspace, new_workspace
from cykernels._shared.tiles cimport byte, dense_rows, read_tile
from cykernels._shared.tiling cimport (
    Region, Tiling, load, locate, output_tile, plan_tiles, store, stored, team_for,
)
from cykernels._simd.api cimport Strided, Tile, real

from cykernels._inputs.arguments import FLOAT64

cdef enum:  # A thread's buffers. All threads use the first one's WEIGHT and BIAS.
    STAGED, WEIGHT, BIAS, N_BUFFERS

cdef struct Plan:
    Tiling tiling
    bint centres
    double eps
    const void *weight  # In the working type, or NULL.
    const void *bias


def normalize(op, values, any_weight, any_bias, eps, out):
    x = as_array(op, "x", values)
    dtype = computed_dtype(op, "x", x.descr)
    require_axes(op, "x", x, 1)
    weight = one_for_each_column(op, "weight", any_weight, x)
    bias = one_for_each_column(op, "bias", any_bias, x)
    cdef Plan plan
    plan.centres, plan.eps = op == "layer_norm", as_number(op, "eps", eps)
    if not 0 <= plan.eps < INFINITY:
        raise ValueError(f"{op}: eps is {plan.eps}; it must be finite and at least 0")
    avoided = () if out is None else (unless_replaced(x, out), weight, bias)
    result = result_for(op, out, shape_of(x), dtype, avoided, True)
    if not cnp.PyArray_SIZE(x):
        return deliver(result, out)
    weights, biases = flat_view(weight), flat_view(bias)
    for rows, y in row_views((x, result), (), (<uint64_t>1) << (x.ndim - 1)):
        types = choose_types(dtype is FLOAT64, rows, y)
        if types == FLOATS:
            normalize_tiles[float, float](rows, weights, biases, y, plan, 0)
        elif types == DOUBLES:
            normalize_tiles[double, double](rows, weights, biases, y, plan, 0)
        elif types == BYTES_AS_FLOATS:
            normalize_tiles[byte, float](rows, weights, biases, y, plan, 0)
        else:
            normalize_tiles[byte, double](rows, weights, biases, y, plan, 0)
    return deliver(result, out)


cdef cnp.ndarray one_for_each_column(op, name, value, cnp.ndarray x):
    if value is None:
        return None
    array = as_array(op, name, value)
    computed_dtype(op, name, array.descr)
    if array.ndim != 1 or array.shape[0] != x.shape[x.ndim - 1]:  # Quicker than comparing tuples.
        require_shape(op, name, shape_of(array), (x.shape[x.ndim - 1],))
    return array


cdef int normalize_tiles(
    const stored[:, :, :] x, View weight, View bias, stored[:, :, :] out, Plan plan, real _working
) except -1:
    """A task is a block of whole rows."""
    plan.tiling = plan_tiles(x, sizeof(real), False, INT64_MAX, 0)
    cdef Team team = team_for(&plan.tiling, 0.05 * sizeof(real))
    cdef Workspace buffers
    buffers = new_workspace(team.n_threads, N_BUFFERS, plan.tiling.tile_size, sizeof(real))
    plan.weight = load_vector(weight, <real *>buffers.buffer(0, WEIGHT))
    plan.bias = load_vector(bias, <real *>buffers.buffer(0, BIAS))
    cdef int64_t block
    if team.is_brief:
        for block in range(plan.tiling.n_blocks):
            normalize_block(x, out, block, &plan, <real *>buffers.buffer(0, STAGED))
    else:
        for block in prange(
            plan.tiling.n_blocks, nogil=True, num_threads=team.n_threads, schedule="dynamic",
            chunksize=team.chunksize,
        ):
            normalize_block(x, out, block, &plan, <real *>buffers.buffer(enter_team(&team), STAGED))
    finish_team(team)
    return 0


cdef inline const void *load_vector(View vector, real *buffer) noexcept:
    if vector is None:
        return NULL
    source = Strided(vector.data, 0, vector.strides[0])
    return read_tile(source, &vector.dtype, dense_rows(buffer, 1, vector.shape[0])).data


cdef inline void normalize_block(
    const stored[:, :, :] x, stored[:, :, :] out, int64_t block, const Plan *plan, real *buffer
) noexcept nogil:
    cdef Region at = locate(&plan.tiling, block, 0)
    cdef Tile rows = load(x, at, buffer), y = output_tile(out, at, buffer, False)
    simd_for(sizeof(real)).normalize(rows, plan.centres, plan.weight, plan.bias, plan.eps, y)
    store(y, out, at, False)
