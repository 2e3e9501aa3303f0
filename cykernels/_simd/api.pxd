# The vector layer as the kernels call it: each function runs on the SIMD target in use.
# api.h and arithmetic_api.h say exactly what each computes.
from libc.stdint cimport int32_t, int64_t

from cykernels._runtime.dispatch cimport target
from cykernels._simd.tables cimport *

ctypedef fused real:  # The type that a kernel computes in.
    float
    double

ctypedef fused key:  # An integer that compares as the value that it stands for.
    int32_t
    int64_t


cdef inline void copy(
    Strided dst, Strided src, int64_t n_rows, int64_t n_cols, int64_t itemsize, bint stream
) noexcept nogil:
    target.copies.copy(dst, src, n_rows, n_cols, itemsize, stream)


cdef inline void zero(void *dst, int64_t n_bytes, bint stream) noexcept nogil:
    target.copies.zero(<char *>dst, n_bytes, stream)


cdef inline bint gather_rows(
    Table table, int64_t row_bytes, const int64_t *ids, int64_t count, int64_t n_known,
    const int64_t *padding, Strided dst, bint stream,
) noexcept nogil:
    return target.copies.gather_rows(table, row_bytes, ids, count, n_known, padding, dst, stream)


cdef inline void pack(Strided src, const Dtype *dtype, Tile dst) noexcept nogil:
    if dst.format == CK_F32 or dst.format == CK_I32:
        target.f32.pack(src, dtype, dst)
    else:
        target.f64.pack(src, dtype, dst)


cdef inline void unpack(Tile src, Strided dst, const Dtype *dtype, bint stream) noexcept nogil:
    if src.format == CK_F32:
        target.f32.unpack(src, dst, dtype, stream)
    else:
        target.f64.unpack(src, dst, dtype, stream)


cdef inline bint quantize_row(
    const float *row, int64_t width, Format format, char *dst
) noexcept nogil:
    return target.f32.quantize(row, width, format, dst)


cdef inline void row_max(Tile x, real *maxima) noexcept nogil:
    if real is float:
        target.f32.row_max(x, maxima)
    else:
        target.f64.row_max(x, maxima)


cdef inline void row_sum(Tile x, real *sums) noexcept nogil:
    if real is float:
        target.f32.row_sum(x, sums)
    else:
        target.f64.row_sum(x, sums)


cdef inline void row_dot(Tile a, Tile b, real *sums) noexcept nogil:
    if real is float:
        target.f32.row_dot(a, b, sums)
    else:
        target.f64.row_dot(a, b, sums)


cdef inline void row_exp_sum(
    Tile z, const real *maxima, Tile exps, Strided ahead, real *sums
) noexcept nogil:
    if real is float:
        target.f32.row_exp_sum(z, maxima, exps, ahead, sums)
    else:
        target.f64.row_exp_sum(z, maxima, exps, ahead, sums)


cdef inline void row_exp_sum_minus_one(
    Tile z, const real *maxima, Tile exps, Strided ahead, real *sums
) noexcept nogil:
    if real is float:
        target.f32.row_exp_sum_minus_one(z, maxima, exps, ahead, sums)
    else:
        target.f64.row_exp_sum_minus_one(z, maxima, exps, ahead, sums)


cdef inline void merge_exp_sums(
    Tile chunk_maxima, Tile chunk_sums, Tile weights, real *maxima, real *sums
) noexcept nogil:
    if real is float:
        target.f32.merge_exp_sums(chunk_maxima, chunk_sums, weights, maxima, sums)
    else:
        target.f64.merge_exp_sums(chunk_maxima, chunk_sums, weights, maxima, sums)


cdef inline void merge_exp_sums_minus_one(
    Tile chunk_maxima, Tile chunk_sums, Tile weights, real *maxima, real *sums
) noexcept nogil:
    if real is float:
        target.f32.merge_exp_sums_minus_one(chunk_maxima, chunk_sums, weights, maxima, sums)
    else:
        target.f64.merge_exp_sums_minus_one(chunk_maxima, chunk_sums, weights, maxima, sums)


cdef inline void row_dot_nonzero(Tile y, Tile grad, real *sums) noexcept nogil:
    if real is float:
        target.f32.row_dot_nonzero(y, grad, sums)
    else:
        target.f64.row_dot_nonzero(y, grad, sums)


cdef inline void row_sum_unmasked(Tile y, Tile grad, real *sums) noexcept nogil:
    if real is float:
        target.f32.row_sum_unmasked(y, grad, sums)
    else:
        target.f64.row_sum_unmasked(y, grad, sums)


cdef inline void reciprocal(
    const real *sums, int64_t count, double of_zero, real *factors
) noexcept nogil:
    if real is float:
        target.f32.reciprocal(sums, count, of_zero, factors)
    else:
        target.f64.reciprocal(sums, count, of_zero, factors)


cdef inline void add_log1p(
    const real *maxima, const real *sums, int64_t count, real *result
) noexcept nogil:
    if real is float:
        target.f32.add_log1p(maxima, sums, count, result)
    else:
        target.f64.add_log1p(maxima, sums, count, result)


cdef inline void log_normalizers(
    real *maxima, const real *sums, int64_t count, bint masked, real *logs
) noexcept nogil:
    if real is float:
        target.f32.log_normalizers(maxima, sums, count, masked, logs)
    else:
        target.f64.log_normalizers(maxima, sums, count, masked, logs)


cdef inline void clip_scale_mask(Tile x, const Masking *masking, Tile out) noexcept nogil:
    if x.format == CK_F32:
        target.f32.clip_scale_mask(x, masking, out)
    else:
        target.f64.clip_scale_mask(x, masking, out)


cdef inline bint split_subnormals(Tile x, Tile normal, Tile magnified) noexcept nogil:
    if x.format == CK_F32:
        return target.f32.split_subnormals(x, normal, magnified)
    else:
        return target.f64.split_subnormals(x, normal, magnified)


cdef inline void row_scale(Tile exps, const real *factors, Tile out) noexcept nogil:
    if real is float:
        target.f32.row_scale(exps, factors, out)
    else:
        target.f64.row_scale(exps, factors, out)


cdef inline void row_shift(Tile z, const real *maxima, const real *logs, Tile out) noexcept nogil:
    if real is float:
        target.f32.row_shift(z, maxima, logs, out)
    else:
        target.f64.row_shift(z, maxima, logs, out)


cdef inline void row_fill(double value, const real *factors, Tile out) noexcept nogil:
    if real is float:
        target.f32.row_fill(value, factors, out)
    else:
        target.f64.row_fill(value, factors, out)


cdef inline void row_scaled_difference(
    Tile a, const real *a_factors, Tile b, const real *b_factors, Tile out
) noexcept nogil:
    if real is float:
        target.f32.row_scaled_difference(a, a_factors, b, b_factors, out)
    else:
        target.f64.row_scaled_difference(a, a_factors, b, b_factors, out)


cdef inline void row_softmax_grad(
    Tile y, Tile grad, const real *sums, double scale, Tile out
) noexcept nogil:
    if real is float:
        target.f32.row_softmax_grad(y, grad, sums, scale, out)
    else:
        target.f64.row_softmax_grad(y, grad, sums, scale, out)


cdef inline void row_log_softmax_grad(
    Tile y, Tile grad, const real *sums, double scale, Tile out
) noexcept nogil:
    if real is float:
        target.f32.row_log_softmax_grad(y, grad, sums, scale, out)
    else:
        target.f64.row_log_softmax_grad(y, grad, sums, scale, out)


cdef inline bint bag_sum(
    Table table, BagBatch bags, const real *weights, const real *divisors, Tile out
) noexcept nogil:
    if real is float:
        return target.f32.bag_sum(table, bags, weights, divisors, out)
    else:
        return target.f64.bag_sum(table, bags, weights, divisors, out)


cdef inline bint bag_max(Table table, BagBatch bags, Tile out) noexcept nogil:
    if out.format == CK_F32:
        return target.f32.bag_max(table, bags, out)
    else:
        return target.f64.bag_max(table, bags, out)


cdef inline void add_to_rows(
    Tile x, double scale, const int64_t *rows, char *table, int64_t stride
) noexcept nogil:
    if x.format == CK_F32:
        target.f32.add_to_rows(x, scale, rows, table, stride)
    else:
        target.f64.add_to_rows(x, scale, rows, table, stride)


cdef inline void row_max_keys(Tile x, Ordering ordering, key *keys) noexcept nogil:
    if key is int32_t:
        target.f32.row_max_keys(x, ordering, keys)
    else:
        target.f64.row_max_keys(x, ordering, keys)


cdef inline int64_t list_candidates(
    const char *values, int64_t count, Ordering ordering, int64_t k, key *keys, int64_t *indices,
    key *spare,
) noexcept nogil:
    if key is int32_t:
        return target.f32.list_candidates(values, count, ordering, k, keys, indices, spare)
    else:
        return target.f64.list_candidates(values, count, ordering, k, keys, indices, spare)


cdef inline int64_t keys_at_least(
    const char *values, int64_t count, Ordering ordering, int64_t floor, int64_t first_index,
    key *keys, int64_t *indices
) noexcept nogil:
    if key is int32_t:
        return target.f32.keys_at_least(values, count, ordering, floor, first_index, keys, indices)
    else:
        return target.f64.keys_at_least(values, count, ordering, floor, first_index, keys, indices)


cdef inline int64_t keep_largest(
    key *keys, int64_t *indices, int64_t count, int64_t k
) noexcept nogil:
    if key is int32_t:
        return target.f32.keep_largest(keys, indices, count, k)
    else:
        return target.f64.keep_largest(keys, indices, count, k)


cdef inline bint rank_keys(
    const key *keys, int64_t count, int64_t *order, key *spare
) noexcept nogil:
    if key is int32_t:
        return target.f32.rank_keys(keys, count, order, spare)
    else:
        return target.f64.rank_keys(keys, count, order, spare)


cdef inline void row_top_k_by_insertion(
    Tile x, Ordering ordering, int64_t k, key *indices
) noexcept nogil:
    if key is int32_t:
        target.f32.row_top_k_by_insertion(x, ordering, k, indices)
    else:
        target.f64.row_top_k_by_insertion(x, ordering, k, indices)
