/* Tiles from and to arrays of any strides, format and byte order. The tiles have no padding. */
#pragma once

#include "../vec/vec.h"
#include "conversions.h"
#include "matrix.h"

extern ck_target JOIN(ck_target_, CK_TARGET);
#define COPIES JOIN(ck_target_, CK_TARGET).f32

/* An array that must be both gathered and converted passes through a buffer of this size. */
enum { STAGING_BYTES = 2048 };

/* The tile in memory order, with `array` transposed to match. Rows that adjoin in both are joined. */
INLINE matrix align_with(ck_tile tile, ck_strided *array) {
    matrix a = as_matrix(tile);
    if (tile.column_major) *array = (ck_strided){array->data, array->col_stride, array->row_stride};
    if (a.cols == 1) array->col_stride = array->row_stride;
    if (array->row_stride == a.cols * array->col_stride && a.stride == a.cols * REAL_BYTES)
        a.cols *= a.rows, a.rows = 1;
    return a;
}

/* Runs the body on as many whole rows as the staging buffer holds, or on a part of a long one. */
#define EACH_STAGED(a, array, size, ...)                                                        \
    for (int64_t row = 0, rows; row < a.rows; row += rows) {                                    \
        rows = a.cols * size > STAGING_BYTES ? 1 : least(a.rows - row, STAGING_BYTES / (a.cols * size)); \
        for (int64_t col = 0, cols; col < a.cols; col += cols) {                                \
            cols = least(a.cols - col, STAGING_BYTES / size);                                   \
            const ck_strided part = {array.data + row * array.row_stride + col * array.col_stride, \
                                     array.row_stride, array.col_stride};                       \
            const ck_strided staged = {staging, cols * size, size};                             \
            real *values = (real *)place(&a, row, col);                                         \
            __VA_ARGS__                                                                         \
        }                                                                                       \
    }

static void pack(ck_strided src, const ck_dtype *dtype, ck_tile dst) {
    const matrix a = align_with(dst, &src);
    const int64_t size = dtype->itemsize;
    _Alignas(CACHE_LINE) char staging[STAGING_BYTES];
    if (dtype->format == dst.format) {
        COPIES.copy((ck_strided){a.data, a.stride, size}, src, a.rows, a.cols, size, 0);
        if (dtype->swapped) COPIES.swap_bytes(a.data, a.rows * a.cols, size);
    } else if (src.col_stride == size && !dtype->swapped) {
        for (int64_t r = 0; r < a.rows; r++)
            widen(src.data + r * src.row_stride, dtype->format, a.cols, (real *)place(&a, r, 0));
    } else {
        EACH_STAGED(a, src, size, {
            COPIES.copy(staged, part, rows, cols, size, 0);
            if (dtype->swapped) COPIES.swap_bytes(staging, rows * cols, size);
            widen(staging, dtype->format, rows * cols, values);
        })
    }
}

static void unpack(ck_tile src, ck_strided dst, const ck_dtype *dtype, int stream) {
    const matrix a = align_with(src, &dst);
    const int64_t size = dtype->itemsize;
    _Alignas(CACHE_LINE) char staging[STAGING_BYTES];
    stream = stream && ck_streams_well(dst.data, a.rows > 1 ? dst.row_stride : 0, a.cols * size);
    if (dtype->format == src.format && !dtype->swapped) {
        COPIES.copy(dst, (ck_strided){a.data, a.stride, size}, a.rows, a.cols, size, stream);
    } else if (dst.col_stride == size && dtype->aligned && !dtype->swapped) {
        for (int64_t r = 0; r < a.rows; r++)
            narrow((real *)place(&a, r, 0), a.cols, dtype->format, dst.data + r * dst.row_stride, stream);
    } else {
        EACH_STAGED(a, dst, size, {
            if (dtype->format == src.format) memcpy(staging, values, rows * cols * size);
            else narrow(values, rows * cols, dtype->format, staging, 0);
            if (dtype->swapped) COPIES.swap_bytes(staging, rows * cols, size);
            COPIES.copy(part, staged, rows, cols, size, 0);
        })
    }
}
