/* A tile as it lies in memory. The rows of a column-major tile are the columns of its matrix, so
 * each of them gets one lane of a vector. */
#pragma once

#include "../vec/vec.h"

typedef struct {
    char *data;
    int64_t stride, rows, cols;
} matrix;

INLINE matrix as_matrix(ck_tile x) {
    return x.column_major ? (matrix){x.data, x.stride, x.n_cols, x.n_rows}
                          : (matrix){x.data, x.stride, x.n_rows, x.n_cols};
}

INLINE char *place(const matrix *a, int64_t row, int64_t col) {
    return a->data + row * a->stride + col * REAL_BYTES;
}

INLINE ck_tile some_rows(ck_tile x, int64_t first, int64_t count) {
    x.data += first * (x.column_major ? REAL_BYTES : x.stride), x.n_rows = count;
    return x;
}

/* Shorter rows are reduced several at a time: measured on softmax of n x 5 to n x 257. */
#define SHORT_ROW (14 * LANES)
