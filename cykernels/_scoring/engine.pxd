cimport cython
from libc.stdint cimport int64_t

from cykernels._runtime.threads cimport Team
from cykernels._runtime.workspace cimport Workspace
from cykernels._scoring.products cimport Product
from cykernels._scoring.progress cimport Progress
from cykernels._scoring.reductions cimport Reduction
from cykernels._scoring.screen cimport Screen
from cykernels._scoring.tasks cimport Tasks


@cython.final
@cython.no_gc
cdef class Engine:
    cdef Product product
    cdef Screen screen  # Or None.
    cdef Reduction reduction
    cdef Tasks tasks
    cdef Progress progress  # Or None.
    cdef Team team
    cdef Workspace buffers
    cdef int64_t scores_stride, batch_size, n_taken, deadline
    cdef bint has_work

    cdef bint resume(self) except -1
    cdef void work(self, int thread) noexcept nogil


cdef Engine new_engine(
    Tasks tasks, Product product, Reduction reduction, Team team, Screen screen=*,
    Progress progress=*,
)
