"""A step of an optimiser. `ck_rule` in `_simd/api.h` has the formulas.

Given ids, `_updates/updating.pyx` applies the rule to their rows. Python code runs only before the
table is touched, and so Ctrl-C cannot come between the table, the state and the count of steps.
"""

from cython.parallel cimport prange
from libc.float cimport FLT_MAX
from libc.stdint cimport int64_t, uint64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport as_array, computed_dtype, require_shape
from cykernels._inputs.id_arrays cimport as_ids
from cykernels._inputs.tables cimport as_matrix
from cykernels._inputs.views cimport describe_dtype, matrix_view
from cykernels._runtime.threads cimport Team, copy_time, enter_team, finish_team, start_team
from cykernels._runtime.workspace cimport new_workspace
from cykernels._shared.tiles cimport TILE_BYTES, byte, ceil_div, load_rows
from cykernels._simd.api cimport (
    CK_ADAGRAD, CK_ADAM, CK_ROWWISE_ADAGRAD, CK_SGD, Selection, Rule, real,
)
from cykernels._updates.locks cimport lock_array, lock_object, may_overlap
from cykernels._updates.updating cimport apply_rule, as_table_gradient, as_updatable, update_rows

import numpy as np

from cykernels._inputs.bags import Bags, as_bags, joined
from cykernels._inputs.tensors import note_update

SGD, ADAGRAD, ROWWISE_ADAGRAD, ADAM = CK_SGD, CK_ADAGRAD, CK_ROWWISE_ADAGRAD, CK_ADAM

cdef enum:  # A thread's buffers.
    GRADS, ONE_ROW, N_BUFFERS


def step(op, optimizer, grad, ids, padding_idx):
    grad = as_array(op, "grad", grad)
    ids = None if ids is None else as_ids(op, "ids", ids)
    with lock_object(optimizer):
        table = table_of(op, optimizer, True)
        if ids is None:
            require_shape(op, "grad, without ids,", grad.shape, table.shape)
            computed_dtype(op, "grad", grad.dtype)
            if padding_idx is not None or not table.size or as_matrix(table) is None:
                ids = np.arange(len(table))
        bags = None if ids is None else Bags(ids, None)
        take_step(op, optimizer, table, grad, bags, None, padding_idx)


def bag_step(op, optimizer, grad, ids, offsets, mode, weights, mask, padding_idx, include_last):
    grad = as_array(op, "grad", grad)
    with lock_object(optimizer):
        table = table_of(op, optimizer, False)
        bags = joined(as_bags(op, ids, offsets, include_last, mode, weights, mask, len(table)))
        take_step(op, optimizer, table, grad, bags, mode, padding_idx)


cdef table_of(op, optimizer, bint any_rank):
    """It is imported at each step, since a tensor may have got other memory."""
    table = as_updatable(op, optimizer._weight, any_rank)
    if table.shape != optimizer._shape or table.dtype != optimizer._dtype:
        raise ValueError(
            f"{op}: weight now has shape {table.shape} and dtype {table.dtype}, but the state is "
            f"for {optimizer._shape} and {optimizer._dtype}; if it has grown, assign it to .weight"
        )
    return table


cdef take_step(op, optimizer, table, grad, bags, mode, padding_idx):
    """Without `bags`, `grad` has the table's shape."""
    count, owner = optimizer._step_count + 1, optimizer._weight
    cdef bint wide = table.itemsize == 8
    cdef Rule rule
    rule.kind, rule.decay, rule.lr, rule.eps, rule.beta1, rule.beta2, means, squares = (
        optimizer._rule(count)
    )
    if not wide:  # An infinite factor would turn 0 into NaN.
        rule.decay, rule.lr = min(rule.decay, FLT_MAX), min(rule.lr, FLT_MAX)
    rule.means = NULL if means is None else cnp.PyArray_DATA(means)
    rule.squares = NULL if squares is None else cnp.PyArray_DATA(squares)
    rule.rounding = describe_dtype(table).format
    rule.seed = mix(mix(optimizer._options["seed"]) + <uint64_t>count)
    if bags is not None:
        grad = as_table_gradient(op, table, grad, bags, mode)
        update_rows(op, owner, table, grad, bags, mode, padding_idx, &rule, wide)
    else:
        with lock_array(table):
            grad = grad.copy() if may_overlap(table, grad) else grad
            rows, grads = matrix_view(as_matrix(table)), matrix_view(grad.reshape(len(table), -1))
            note_update(owner)
            if wide:
                update_all_rows[double](rows, grads, &rule, 0)
            else:
                update_all_rows[float](rows, grads, &rule, 0)
    optimizer._step_count = count


cdef inline uint64_t mix(uint64_t bits) noexcept:
    """The hash of SplitMix64."""
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL
    return bits ^ bits >> 31


cdef int update_all_rows(
    byte[:, :] table, const byte[:, :] grad, const Rule *rule, real _working
) except -1:
    """A task is a block of rows."""
    cdef int64_t n_rows = table.shape[0], width = table.shape[1], size = sizeof(real), task, count
    cdef int64_t block_rows = min(ceil_div(TILE_BYTES, width * size), n_rows)
    cdef int64_t n_arrays = 2 + (rule.means != NULL) + (rule.squares != NULL)
    cdef Team team = start_team(
        2 * n_arrays * copy_time(n_rows * width * size), ceil_div(n_rows, block_rows)
    )
    cdef real[:, :, ::1] buffers
    buffers = new_workspace(team.n_threads, N_BUFFERS, block_rows * width, size)
    for task in prange(
        ceil_div(n_rows, block_rows), nogil=True, num_threads=team.n_threads, schedule="dynamic",
        chunksize=team.chunksize,
    ):
        thread = enter_team(&team)
        count = min(block_rows, n_rows - task * block_rows)
        apply_rule(
            rule, load_rows(grad, task * block_rows, count, &buffers[thread, GRADS, 0]),
            Selection(NULL, task * block_rows, 1, 0), False, table,
            &buffers[thread, ONE_ROW, 0],
        )
    finish_team(team)
    return 0
