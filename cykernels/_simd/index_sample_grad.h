/* Adds values to places by index: sums[r, ids[r, c] - first] += values[r, c]. */

INLINE int add_pick(real *sums, int64_t first, int64_t span, int64_t bound, int whole,
                    const int64_t *id, const real *value) {
    const uint64_t place = read_once(id);
    if (place >= (uint64_t)bound) return 1;
    /* Choosing an address costs less than a branch that cannot be predicted. */
    real elsewhere = 0;
    *(whole || place - first < (uint64_t)span ? sums + (place - first) : &elsewhere) += *value;
    return 0;
}

INLINE int add_rows(const ck_block index, const ck_block grad, int64_t bound, int64_t first,
                    int whole, const ck_block sums) {
    for (int64_t r = 0; r < index.rows; r++) {
        const int64_t *ids = (const int64_t *)(index.data + r * index.pitch);
        const real *values = (const real *)place(&grad, r, 0);
        real *row = (real *)place(&sums, r, 0);
        int64_t c = 0;
#define ADD_PICK(c) \
    if (add_pick(row, first, sums.cols, bound, whole, ids + (c), values + (c))) return 1
        for (; c + 8 <= index.cols; c += 8) {
            prefetch(ids + c, CK_AHEAD_BYTES), prefetch(values + c, CK_AHEAD_BYTES);
            UNROLLED for (int k = 0; k < 8; k++) ADD_PICK(c + k);
        }
        for (; c < index.cols; c++) ADD_PICK(c);
    }
    return 0;
}

static int add_picks(const ck_block *index, const ck_block *grad, int64_t bound, int64_t first,
                     const ck_block *sums) {
    return sums->cols == bound ? add_rows(*index, *grad, bound, 0, 1, *sums)
                               : add_rows(*index, *grad, bound, first, 0, *sums);
}
