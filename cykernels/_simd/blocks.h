/* What the loops over a block of logits share. */

#define SHORT_ROW (CK_SHORT_ROW_VECTORS * LANES)

INLINE char *place(const ck_block *block, int64_t row, int64_t col) {
    return block->data + row * block->pitch + col * REAL_BYTES;
}

/* A line of nothing but -inf then gives zeros, and not exp(-inf + inf). */
INLINE vec finite_below(vec p) { return maximum(splat(CK_BITS == 32 ? -FLT_MAX : -DBL_MAX), p); }

/* Under this, a * p would be subnormal. */
INLINE vec scale_floor(vec p) { return SMALLEST_NORMAL / minimum(splat(1), magnitude(p)); }
INLINE vec scaled(vec a, vec p, vec floor) { return zero_where(less(a, floor), a) * p; }

/* A cache line is streamed whole or not at all. These are the columns of a row's whole ones. */
typedef struct {
    int64_t first, end;
} whole_lines;

INLINE whole_lines find_whole_lines(const void *row, int64_t cols, int64_t itemsize) {
    const int64_t first = least(cols, (-(uintptr_t)row % CACHE_LINE) / itemsize);
    const int64_t end = cols - (cols - first) % (CACHE_LINE / itemsize);
    if (end < cols) prefetch(row, end * itemsize);
    return (whole_lines){first, end};
}
