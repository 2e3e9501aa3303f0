from cykernels._scoring.products cimport Product
from cykernels._scoring.sources cimport RowSource
from cykernels._simd.api cimport Rows


cdef Product choose_dot_product(RowSource source, Rows queries, int query_bits)
