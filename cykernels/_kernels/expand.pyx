"""expand: a copy of an array, broadcast to a larger shape.

The kernel sees the source in the result's shape, with stride 0 along the stretched axes. Its last
axis is the bytes of an element, so any dtype can be copied.
"""

from cython.parallel cimport prange, threadid

from cykernels._kernels.tiles cimport *

cdef enum:
    RANK = 6

cdef struct Plan:
    Team team
    # A task is `step` places along `axis`, with all of the axes inside it.
    int axis
    int64_t step, tasks_per_run, n_tasks
    int64_t out_strides[RANK + 1]
    bint stream, buffered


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


def expand(const byte[:, :, :, :, :, :, :] x, byte[::1] out, int64_t source_bytes):
    cdef Plan plan = plan_tasks(x, out, source_bytes)
    cdef float[:, :, ::1] buffers = None
    cdef int64_t task, task_bytes = plan.step * plan.out_strides[plan.axis]
    if plan.buffered:
        buffers = new_workspace(plan.team.n_threads, 1, ceil_div(task_bytes, 4), 4)
    if plan.team.is_brief:
        for task in range(plan.n_tasks):
            expand_task(x, out, task, buffers, 0, &plan)
        return
    # Each thread writes the same part on every call, which its cache may still hold.
    for task in prange(
        plan.n_tasks, nogil=True, num_threads=plan.team.n_threads, schedule="static"
    ):
        expand_task(x, out, task, buffers, threadid(), &plan)
    finish_team(plan.team)
