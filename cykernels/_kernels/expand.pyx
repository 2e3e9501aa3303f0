"""expand: a copy of an array, broadcast to a larger shape.

The kernel sees the source in the result's shape, with stride 0 along the stretched axes. Its last
axis is the bytes of an element, so any dtype can be copied.
"""

from cython.parallel cimport prange, threadid
from libc.stdint cimport int64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport (
    as_array, as_shape, as_sizes, movable, require_broadcast, shape_of,
)
from cykernels._inputs.devices cimport for_checks, gpu_module, gpu_of, to_gpu
from cykernels._inputs.results cimport deliver, result_for
from cykernels._inputs.views cimport Axis, View, coalesce, new_view
from cykernels._runtime.dispatch cimport copy
from cykernels._runtime.threads cimport Team, copy_time, finish_team, should_stream, start_team
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.tiles cimport TILE_BYTES, byte, ceil_div
from cykernels._simd.api cimport Strided, streams_well

import numpy as np

cdef enum:
    RANK = 6  # Of the kernel's view, without the axis of an element's bytes.
    SHORT_RUNS_BYTES = 256

cdef struct Plan:
    Team team
    # A task is `step` places along `axis`, with all of the axes inside it.
    int axis
    int64_t step, tasks_per_run, n_tasks
    int64_t out_strides[RANK + 1]
    bint stream, buffered


def expand(items, shape, out):
    op, gpu = "expand", gpu_of(items)
    x = as_array(op, "x", for_checks(op, "x", items, gpu))
    return expand_to(op, items, x, expanded_shape(shape, x), out, gpu)


def expand_as(items, y, out):
    op, gpu = "expand_as", gpu_of(items)
    shape = y.shape if hasattr(y, "shape") else shape_of(as_array(op, "y", y))
    x = as_array(op, "x", for_checks(op, "x", items, gpu))
    return expand_to(op, items, x, as_sizes(op, "y.shape", shape, 0), out, gpu)


def expand_as_v2(items, target_shape, out):
    op, gpu = "expand_as_v2", gpu_of(items)
    x = as_array(op, "x", for_checks(op, "x", items, gpu))
    shape = as_sizes(op, "target_shape", target_shape, 1)
    if not x.ndim:
        raise ValueError(f"{op}: x has rank 0; it must have rank 1 or more")
    if len(shape) > 6:
        raise ValueError(f"{op}: target_shape has rank {len(shape)}; it must have rank 6 or less")
    return expand_to(op, items, x, shape, out, gpu)


cdef expand_to(op, items, cnp.ndarray x, tuple shape, out, gpu):
    require_broadcast(op, "x", shape_of(x), shape)
    if gpu is not None:
        return gpu_module(op, "expand").expand(op, to_gpu(op, items, x, gpu), shape, out)
    result = result_for(op, out, shape, movable(op, "x", x.descr), (x,))
    if cnp.PyArray_NBYTES(result):
        copy_into(x, result)
    return deliver(result, out)


cdef int copy_into(cnp.ndarray x, cnp.ndarray result) except -1:
    cdef View source = broadcast_view(x, result), out = new_view(result)
    if source is None:
        for part, place in zip(np.broadcast_to(x, shape_of(result)), result):
            copy_into(part, place)
        return 0
    out.add_axis(cnp.PyArray_NBYTES(result), 1)
    return copy_tasks(source, out, cnp.PyArray_NBYTES(x))


cdef View broadcast_view(cnp.ndarray x, cnp.ndarray result):
    """`x` in the shape of `result`, with its axes coalesced, or None if too many remain."""
    cdef Axis axes[65]
    cdef int count = coalesce((result, x), (), 0, axes), first = 0
    cdef int64_t itemsize = cnp.PyArray_ITEMSIZE(x)
    # A short contiguous run becomes one element, so that each copy covers one more axis.
    if count > 2 and axes[0].strides[1] == itemsize and (
        itemsize * axes[0].length * axes[1].length <= SHORT_RUNS_BYTES
    ):
        itemsize, first = itemsize * axes[0].length, 1
    if count - first > RANK:
        return None
    cdef View view = new_view(x)
    for i in reversed(range(first, first + RANK)):
        view.add_axis(axes[i].length if i < count else 1, axes[i].strides[1] if i < count else 0)
    view.add_axis(itemsize, 1)
    return view


cdef int copy_tasks(const byte[:, :, :, :, :, :, :] x, byte[::1] out, int64_t n_read) except -1:
    cdef Plan plan = plan_tasks(x, out, n_read)
    cdef float[:, :, ::1] buffers = None
    cdef int64_t task, task_bytes = plan.step * plan.out_strides[plan.axis]
    if plan.buffered:
        buffers = new_workspace(plan.team.n_threads, 1, ceil_div(task_bytes, 4), 4)
    if plan.team.is_brief:
        for task in range(plan.n_tasks):
            expand_task(x, out, task, buffers, 0, &plan)
        return 0
    # Each thread writes the same part on every call, which its cache may still hold.
    for task in prange(
        plan.n_tasks, nogil=True, num_threads=plan.team.n_threads, schedule="static"
    ):
        expand_task(x, out, task, buffers, threadid(), &plan)
    finish_team(plan.team)
    return 0


cdef Plan plan_tasks(
    const byte[:, :, :, :, :, :, :] x, byte[::1] out, int64_t source_bytes
) noexcept:
    cdef Plan plan
    cdef int64_t itemsize = x.shape[RANK]
    plan.out_strides[RANK], plan.axis = 1, RANK - 1
    for axis in reversed(range(<int>RANK)):
        plan.out_strides[axis] = plan.out_strides[axis + 1] * x.shape[axis + 1]
        if plan.out_strides[axis] <= 2 * TILE_BYTES and x.shape[axis] > 1:
            plan.axis = axis
    cdef int64_t row_bytes = plan.out_strides[RANK - 2]
    plan.stream = should_stream(out.shape[0], source_bytes)
    # Only whole cache lines stream well, so anything but long plain rows is built in a buffer.
    cdef bint plain_rows = plan.axis >= RANK - 2 and (
        x.strides[RANK - 1] == itemsize or (x.strides[RANK - 1] == 0 and 8 % itemsize == 0)
    )
    plan.buffered = plan.stream and not (plain_rows and streams_well(&out[0], 0, row_bytes))
    # A task that needs no buffer may be longer, and then costs less to set up.
    cdef int64_t task_bytes = 2 * TILE_BYTES
    if not plan.buffered:
        task_bytes = min(max(task_bytes, out.shape[0] // 64), 16 * TILE_BYTES)
    plan.step = max(1, task_bytes // plan.out_strides[plan.axis])
    plan.tasks_per_run = plan.n_tasks = ceil_div(x.shape[plan.axis], plan.step)
    for axis in range(plan.axis):
        plan.n_tasks *= x.shape[axis]
    plan.team = start_team(copy_time(out.shape[0]), plan.n_tasks)
    return plan


cdef inline void expand_task(
    const byte[:, :, :, :, :, :, :] x, byte[::1] out, int64_t task, float[:, :, ::1] buffers,
    int thread, const Plan *plan,
) noexcept nogil:
    cdef int64_t index[RANK]
    cdef int64_t rest = task // plan.tasks_per_run, offset = 0
    cdef int axis
    for axis in reversed(range(<int>RANK)):
        if axis >= plan.axis or x.shape[axis] == 1:
            index[axis] = task % plan.tasks_per_run * plan.step if axis == plan.axis else 0
        else:
            index[axis], rest = rest % x.shape[axis], rest // x.shape[axis]
        offset += index[axis] * plan.out_strides[axis]
    cdef char *src = <char *>&x[index[0], index[1], index[2], index[3], index[4], index[5], 0]
    cdef char *dst = <char *>&out[offset]
    cdef int64_t length = min(plan.step, x.shape[plan.axis] - index[plan.axis])
    if not plan.buffered:
        fill(dst, src, x.shape, x.strides, plan.axis, length, plan, plan.stream)
        return
    cdef char *buffer = <char *>&buffers[thread, 0, 0]
    fill(buffer, src, x.shape, x.strides, plan.axis, length, plan, False)
    copy(
        Strided(dst, 0, 1), Strided(buffer, 0, 1), 1, length * plan.out_strides[plan.axis], 1, True
    )


cdef void fill(
    char *dst, char *src, const Py_ssize_t *shape, const Py_ssize_t *strides, int axis,
    int64_t length, const Plan *plan, bint stream,
) noexcept nogil:
    """Write `length` places along `axis`, with all of the axes inside it."""
    cdef int64_t itemsize = shape[RANK], step = plan.out_strides[axis], i
    if axis == RANK - 1:
        copy(Strided(dst, 0, itemsize), Strided(src, 0, strides[axis]), 1, length, itemsize, stream)
    elif axis == RANK - 2:
        copy(
            Strided(dst, step, itemsize), Strided(src, strides[axis], strides[axis + 1]), length,
            shape[axis + 1], itemsize, stream,
        )
    elif strides[axis] == 0:  # Write the first place, and repeat it from the cache.
        fill(dst, src, shape, strides, axis + 1, shape[axis + 1], plan, False)
        if length > 1:
            copy(Strided(dst + step, step, 1), Strided(dst, 0, 1), length - 1, step, 1, False)
    else:
        for i in range(length):
            fill(
                dst + i * step, src + i * strides[axis], shape, strides, axis + 1, shape[axis + 1],
                plan, False,
            )


cdef tuple expanded_shape(shape, cnp.ndarray x):
    """expand's `shape`, with each -1 replaced by the size that `x` has."""
    target = as_shape("expand", "shape", shape)
    added, sizes = len(target) - x.ndim, list(target)
    for axis in range(len(target)):
        if target[axis] < (0 if axis < added else -1):
            raise ValueError(
                f"expand: dimension {axis} of shape {target} is {target[axis]}; it must be 0 or "
                f"more, or -1 for a dimension that x, of shape {shape_of(x)}, has"
            )
        if target[axis] < 0:
            sizes[axis] = x.shape[axis - added]
    return tuple(sizes)
