/* Single items by index: dst[r, c] is src[r, c], moved ids[r, c] steps along the sampled axis. */

#define PICK(c, offset)                                      \
    do {                                                     \
        const int64_t id = read_once(ids + (c));             \
        if ((uint64_t)id >= (uint64_t)how.bound) return 1;   \
        copy_bytes(dst + (c) * size, row + (offset), size);  \
    } while (0)

#define EACH_ROW(...)                                                              \
    for (int64_t r = 0; r < rows; r++, ids += cols, dst += cols * size) {          \
        const char *row = src.data + r * src.row_step;                             \
        int64_t c = 0;                                                             \
        __VA_ARGS__                                                                \
    }

INLINE int pick_items(const ck_picking how, const ck_grid src, const int64_t *ids, int64_t rows,
                      int64_t cols, int64_t size, char *dst) {
    if (how.sweep && cols < 8) {
        EACH_ROW({
            prefetch(row, CK_AHEAD_BYTES);
            for (; c < cols; c++) PICK(c, id * size);
        })
    } else if (how.sweep) {
        const int64_t lead = how.bound * size < CK_AHEAD_BYTES ? CK_AHEAD_BYTES : how.bound * size;
        EACH_ROW({
            for (int64_t at = lead + how.first_pick / 8 * how.sweep; c + 8 <= cols; c += 8) {
                prefetch_far(row, at), prefetch_far(row, at + CACHE_LINE);
                at += how.sweep;
                prefetch(ids + c, CK_AHEAD_BYTES);
                UNROLLED for (int k = 0; k < 8; k++) PICK(c + k, id * size);
            }
            for (; c < cols; c++) PICK(c, id * size);
        })
    } else {
        /* Prefetch a later row's pick, or in a single row a later pick. */
        const int64_t distance = 2 * CK_AHEAD_ROWS;
        const int64_t ahead = rows > 1 ? (1 + distance / cols) * cols : distance;
        const int64_t shift = rows > 1 ? ahead / cols * src.row_step : ahead * src.col_step;
        EACH_ROW({
            for (const int64_t end = least(cols, (rows - r) * cols - ahead); c < end; c++) {
                prefetch_far(row, shift + c * src.col_step + (uint64_t)ids[c + ahead] * how.id_step);
                PICK(c, c * src.col_step + id * how.id_step);
            }
            for (; c < cols; c++) PICK(c, c * src.col_step + id * how.id_step);
        })
    }
    return 0;
}

static int pick(const ck_picking *how, const ck_grid *src, const int64_t *ids, int64_t rows,
                int64_t cols, char *dst) {
#define PICK_ITEMS(size) return pick_items(*how, *src, ids, rows, cols, size, dst)
    BY_SIZE(how->itemsize, PICK_ITEMS)
}
