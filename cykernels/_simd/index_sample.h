/* Single items by index: dst[r, c] is src[r, c], moved ids[r, c] steps along the sampled axis. */

INLINE int pick_items(const ck_grid src, int64_t id_step, int64_t bound, const int64_t *ids,
                      int64_t rows, int64_t cols, int64_t size, char *dst) {
    /* Where the picks touch most of a row's cache lines, the next row is fetched in order. */
    const int dense = src.col_step == 0 && id_step == size && bound * size <= 8 * cols;
    const int scattered = src.col_step == 0 && !dense;
    const int64_t rows_ahead = 1 + CK_FAR_FACTOR * CK_AHEAD_ROWS / 2 / cols;
    for (int64_t r = 0; r < rows; r++) {
        const char *row = src.data + r * src.row_step;
        int64_t c = 0;
#define PICK(c, offset)                                  \
    const int64_t id = read_once(ids + (c));             \
    if ((uint64_t)id >= (uint64_t)bound) return 1;       \
    copy_bytes(dst + (c) * size, row + (offset), size)
        if (dense)
            for (; c + 8 <= cols; c += 8) {
                prefetch(row, src.row_step + least(8 * c, bound * size - 1));
                prefetch(ids + c, 2048);
                UNROLLED for (int k = 0; k < 8; k++) { PICK(c + k, id * size); }
            }
        if (scattered && r + rows_ahead < rows)
            for (; c < cols; c++) {
                prefetch_far(row, rows_ahead * src.row_step + (uint64_t)ids[c + rows_ahead * cols] * id_step);
                PICK(c, id * id_step);
            }
        for (; c < cols; c++) { PICK(c, c * src.col_step + id * id_step); }
        ids += cols, dst += cols * size;
    }
    return 0;
}

static int pick(const ck_grid *src, int64_t id_step, int64_t bound, const int64_t *ids,
                int64_t rows, int64_t cols, int64_t itemsize, char *dst) {
#define PICK_ITEMS(size) return pick_items(*src, id_step, bound, ids, rows, cols, size, dst)
    BY_SIZE(itemsize, PICK_ITEMS)
}
