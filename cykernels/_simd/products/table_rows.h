/* What the microkernels that score a block of a table's rows share. */

/* Rows past the block's end repeat its last one, so that the loops need no other case for them. */
INLINE const char *row_or_last(const ck_rows *block, int64_t row) {
    return block->data + least(row, block->n_rows - 1) * block->stride;
}

/* The bytes of `count` values that fill less than a vector, and then zeros. */
INLINE vec load_short(ck_format format, const char *p, int64_t count) {
    if (format == REAL_FORMAT) return load_part(p, count, splat(0));
    return load_bytes(p, bytes_of(format, count));
}

/* A score is a dot product or, so that larger is always better, minus a squared distance. The
 * differences are taken one by one: |x|^2 - 2 x.w + |w|^2 cancels when the vectors are close. */
INLINE vec add_term(int distance, vec x, vec w, vec sum) {
    return distance ? mul_add(-(x - w), x - w, sum) : mul_add(x, w, sum);
}
