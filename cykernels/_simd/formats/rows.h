/* Reading the rows of a `ck_rows`. */
#pragma once

#include "../vec/vec.h"

INLINE const char *row_at(const ck_rows *rows, int64_t row) {
    return rows->addresses ? rows->addresses[row] : rows->data + row * rows->stride;
}

/* Rows past the end repeat the last one, so that the loops need no other case for them. */
INLINE const char *row_or_last(const ck_rows *rows, int64_t row) {
    return rows->data + least(row, rows->n_rows - 1) * rows->stride;
}

/* The bytes of `count` values that fill less than a vector, and then zeros. */
INLINE vec load_short(ck_format format, const char *p, int64_t count) {
    if (format == REAL_FORMAT) return load_part(p, count, splat(0));
    return load_bytes(p, bytes_of(format, count));
}
