from libc.stdint cimport int64_t

from cykernels._shared.tiles cimport byte
from cykernels._simd.api cimport Selection, Rule, Tile, real


cpdef as_updatable(op, weight, bint any_rank)
cdef as_table_gradient(op, table, grad, bags, mode)
cdef update_rows(op, owner, table, grad, bags, mode, padding_idx, const Rule *rule, bint wide)
cdef void apply_rule(
    const Rule *rule, Tile grads, Selection rows, bint is_copy, byte[:, :] table, real *buffer
) noexcept nogil
