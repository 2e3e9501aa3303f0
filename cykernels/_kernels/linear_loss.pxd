cimport cython
from libc.stdint cimport int64_t

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.tables cimport Table


@cython.final
@cython.no_gc
cdef class LinearLoss:
    cdef object op, options, dtype, bias
    cdef Table table
    cdef object x, labels  # Of the tokens that are not ignored, along one axis.
    cdef object counted  # Which tokens those are.
    cdef object loss  # The result.

    cdef double divisor(self) except? -1
    cdef cnp.ndarray new_logits(self)
    cdef double score_block(self, int64_t first, logits, losses, upstream) except? -1
    cdef finish(self, double total, losses)


cdef LinearLoss check_linear_loss(op, queries, weight, labels, bias, tuple loss_options)
