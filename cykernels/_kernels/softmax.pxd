from cykernels._kernels.matrix cimport Matrix
from cykernels._kernels.strips cimport Desk, Strips, Tile
from cykernels._simd.api cimport ck_block, ck_term


cdef class Normalizer(Strips):
    cdef ck_term term
    cdef bint adjusts, causal
    cdef double clip, scale
    cdef Matrix mask, home
    cdef Py_ssize_t queries

    cdef void keep_in(self, Matrix out) noexcept
    cdef ck_block logits(self, const Tile *tile, Desk *desk) noexcept nogil
    cdef ck_block logits_again(self, const Tile *tile, Desk *desk) noexcept nogil
    cdef ck_block exponentials(self, const Tile *tile, Desk *desk) noexcept nogil
    cdef void merge_pieces(self, const Tile *tile, Desk *desk) noexcept nogil
    cdef void take_logs(self, const Tile *tile, Desk *desk) noexcept nogil
    cdef void spread_factors(self, const Tile *tile, Desk *desk) noexcept nogil
